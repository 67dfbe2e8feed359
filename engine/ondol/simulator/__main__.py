"""`python -m ondol.simulator --port N`"""

import argparse
import contextlib
import threading

from .clock import Clock
from .simulator import BASE_PATHS, Simulator


def main() -> None:
    parser = argparse.ArgumentParser("python -m ondol.simulator", description="Run the simulated provider.")
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1; by default, any free port")
    parser.add_argument("--frozen", action="store_true", help="time passes only when the clock is advanced")
    parser.add_argument("--delay", type=float, default=0, help="seconds before each response starts")
    arguments = parser.parse_args()
    simulator = Simulator(clock=Clock(frozen=arguments.frozen), delay_s=arguments.delay, port=arguments.port)
    try:
        simulator.start()
    except (OSError, OverflowError) as error:
        parser.exit(1, f"Cannot listen on port {arguments.port}: {error}\n")
    print(f"Simulated provider on {simulator.url}. Any API key works. Base URLs:")
    print("\n".join(f"  {name:18} {simulator.base_url(name)}" for name in BASE_PATHS), flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        threading.Event().wait()
    simulator.stop()


if __name__ == "__main__":
    main()

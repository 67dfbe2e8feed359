from pathlib import Path

import environ

from ondol_site.home import default_home

env = environ.Env()

ONDOL_HOME = Path(env.str("ONDOL_HOME", "") or default_home()).expanduser().resolve()
try:
    ONDOL_HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
except OSError as error:
    raise SystemExit(f"Cannot use {ONDOL_HOME} as ONDOL_HOME: {error.strerror}.") from None

from pathlib import Path

import environ

from ondol_site.home import default_home

env = environ.Env()

ONDOL_HOME = Path(env.str("ONDOL_HOME", "") or default_home()).expanduser().resolve()
ONDOL_HOME.mkdir(mode=0o700, parents=True, exist_ok=True)

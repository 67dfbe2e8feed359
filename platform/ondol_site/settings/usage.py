from .environment import env

ONDOL_USAGE_RETENTION_DAYS: int = max(1, env.int("ONDOL_USAGE_RETENTION_DAYS", 90))

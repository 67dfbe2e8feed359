from .environment import whole_number

ONDOL_USAGE_RETENTION_DAYS: int = whole_number("ONDOL_USAGE_RETENTION_DAYS", 90)

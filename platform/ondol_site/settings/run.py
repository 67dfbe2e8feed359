from .environment import whole_number

# For each web process. It must stay under the process's 256 threads, and the rest are left for renders.
ONDOL_RUN_CAPACITY: int = whole_number("ONDOL_RUN_CAPACITY", 200, least=0)

if ONDOL_RUN_CAPACITY > 224:
    raise SystemExit("ONDOL_RUN_CAPACITY must be from 0 to 224. For more runs at a time, add --workers.")

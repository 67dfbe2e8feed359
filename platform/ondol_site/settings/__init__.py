"""Django's settings, one topic a module. docs/operations.md lists the environment variables."""

from .accounts import *
from .api import *
from .core import *
from .database import *
from .environment import *
from .logs import *
from .mail import *
from .network import *
from .run import *
from .tasks import *
from .usage import *

"""Django's settings, one topic a module. docs/operations.md lists the environment variables."""

from .api import *
from .core import *
from .database import *
from .network import *
from .tasks import *

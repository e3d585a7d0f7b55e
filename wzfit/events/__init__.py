"""Events from files and arrays, as massless four-fermion channels."""

from wzfit.events.channel import Channel
from wzfit.events.collection import Events
from wzfit.events.lhe_writer import write_lhe
from wzfit.events.reader import read

__all__ = ["Channel", "Events", "read", "write_lhe"]

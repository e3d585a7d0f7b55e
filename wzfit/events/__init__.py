"""Events from generators' files, flat tables and arrays, as channels of four massless fermions."""

from wzfit.events.channel import Channel
from wzfit.events.collection import Events
from wzfit.events.lhe_writer import check_lhe_name, write_lhe
from wzfit.events.reading import TRUSTABLE

__all__ = ["TRUSTABLE", "Channel", "Events", "check_lhe_name", "write_lhe"]

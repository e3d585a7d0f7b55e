"""Events from files and arrays, as massless four-fermion channels."""

from wzfit.events.channel import Channel
from wzfit.events.collection import Events
from wzfit.events.lhe_writer import check_lhe_name, write_lhe
from wzfit.events.reader import read, read_by_energy
from wzfit.events.reading import TRUSTABLE

__all__ = ["TRUSTABLE", "Channel", "Events", "check_lhe_name", "read", "read_by_energy", "write_lhe"]

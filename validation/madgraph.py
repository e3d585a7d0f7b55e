"""Time MadGraph's standalone Fortran amplitude, the yardstick for the speed of ours.

    python validation/madgraph.py

``mg5_aMC``, ``gfortran`` and ``make`` must be on PATH. To get MadGraph 3.5.7 from conda-forge:

    micromamba create -p ./mg -c conda-forge python=3.11 six make gfortran=14 gxx=14
    micromamba install -p ./mg -c conda-forge mg5amcnlo=3.5.7
    export PATH="$PATH:$PWD/mg/bin"

The second command fails, even with ``--no-deps``, where the dependency ``emela`` is missing. Standalone output does not
need it: take the URL that ``micromamba search -c conda-forge mg5amcnlo=3.5.7`` prints and run
``micromamba install -p ./mg URL``. Then set ``auto_update = 0`` in ``mg/MG5_aMC/input/mg5_configuration.txt``.
"""

import getpass
import gzip
import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

REFERENCES = Path(__file__).resolve().parents[1] / "tests" / "data" / "reference" / "matrix_elements"
REFERENCE_OF_PROCESS = {"CC03": "cc03_mum", "CC10": "cc10_mum", "CC20": "cc20_em"}
FLAGS = ("-O3", "-march=native", "-ffast-math")
TIMED_POINTS = 2000

COMMANDS = """\
set zerowidth_tchannel False
import model sm-no_masses
generate {process}
output standalone standalone
"""

# Reads the points, prints |M|² for each, and then the CPU nanoseconds a point.
DRIVER = """\
program time_smatrix
  implicit none
  integer :: n, i, round, calls
  double precision, allocatable :: p(:, :, :), m2(:)
  double precision :: start, now, fastest

  call setpara('param_card.dat')
  read (*, *) n
  allocate (p(0:3, 6, n), m2(n))
  read (*, *) p

  ! Untimed: SMATRIX tries all 64 helicities in its first 20 calls, and then drops those that vanish.
  do i = 1, n
    call smatrix(p(:, :, i), m2(i))
  end do

  ! The fastest round is the one least disturbed by other processes.
  fastest = huge(fastest)
  do round = 1, 5
    calls = 0
    call cpu_time(start)
    do
      do i = 1, n
        call smatrix(p(:, :, i), m2(i))
      end do
      calls = calls + n
      call cpu_time(now)
      if (now - start > 0.1d0) exit
    end do
    fastest = min(fastest, (now - start) / calls)
  end do
  write (*, '(es25.16e3)') m2, 1d9 * fastest
end program
"""


def nanoseconds_per_point(process: str) -> float | None:
    """CPU time of one SMATRIX call for "CC03", "CC10" or "CC20"; None without MadGraph or gfortran.

    The first call builds the program under the temporary directory. Every call checks that the code it timed
    reproduces the reference values.
    """
    if process not in REFERENCE_OF_PROCESS:
        raise ValueError(f"Unknown process {process!r}; choose from {', '.join(REFERENCE_OF_PROCESS)}.")
    madgraph, gfortran = shutil.which("mg5_aMC"), shutil.which("gfortran")
    if madgraph is None or gfortran is None:
        return None

    reference = json.loads(gzip.decompress((REFERENCES / f"{REFERENCE_OF_PROCESS[process]}.json.gz").read_bytes()))
    nominal = reference["sets"][0]
    build = _cached_build(madgraph, gfortran, reference["madgraph_process"], nominal["parameters"])

    momenta = np.concatenate([[point["momenta"] for point in nominal["points"]], _flat_phase_space(TIMED_POINTS)])
    listing = "\n".join([str(len(momenta)), *map(repr, momenta.ravel().tolist()), ""])
    output = _run([build / "time_smatrix"], build, standard_input=listing)
    *m2, nanoseconds = map(float, output.split()[-len(momenta) - 1 :])

    expected = [point["m2"] for point in nominal["points"]]
    if not np.allclose(m2[: len(expected)], expected, rtol=1e-9, atol=0):
        raise RuntimeError(f"The {process} build misses the reference values. Delete {build} and use MadGraph 3.5.7.")
    return nanoseconds


def _flat_phase_space(n_points: int, sqrt_s: float = 190.0) -> np.ndarray:
    """Beams and four massless momenta by RAMBO (Kleiss, Stirling and Ellis), shaped (n_points, 6, 4)."""
    rng = np.random.default_rng(0)
    energy = rng.gamma(2, size=(n_points, 4, 1))
    direction = rng.normal(size=(n_points, 4, 3))
    vector = energy * direction / np.linalg.norm(direction, axis=-1, keepdims=True)

    total_energy, total_vector = energy.sum(1, keepdims=True), vector.sum(1, keepdims=True)
    mass = np.sqrt(total_energy**2 - np.sum(total_vector**2, -1, keepdims=True))
    rest_energy = (total_energy * energy - np.sum(total_vector * vector, -1, keepdims=True)) / mass
    rest_vector = vector - total_vector * (energy + rest_energy) / (total_energy + mass)

    beams = np.broadcast_to(sqrt_s / 2 * np.array([[1, 0, 0, 1], [1, 0, 0, -1]]), (n_points, 2, 4))
    return np.concatenate([beams, sqrt_s / mass * np.concatenate([rest_energy, rest_vector], -1)], 1)


def _cached_build(madgraph: str, gfortran: str, process: str, parameters: dict[str, float]) -> Path:
    cache = Path(tempfile.gettempdir()) / f"wzfit-madgraph-{getpass.getuser()}"
    cache.mkdir(mode=0o700, exist_ok=True)
    recipe = repr((madgraph, gfortran, process, parameters, COMMANDS, DRIVER, FLAGS))
    build = cache / hashlib.sha256(recipe.encode()).hexdigest()[:16]
    if not build.exists():
        # Renamed only when complete, so that an interrupted build is never mistaken for a cached one.
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            finished = _build(Path(scratch), madgraph, gfortran, process, parameters)
            if not build.exists():
                finished.rename(build)
    return build


def _build(scratch: Path, madgraph: str, gfortran: str, process: str, parameters: dict[str, float]) -> Path:
    """Return a directory with the timing program and the cards that it reads."""
    (scratch / "commands").write_text(COMMANDS.format(process=process))
    # MadGraph starts with `env python3`, which should find the interpreter installed beside it.
    path = os.pathsep.join([str(Path(madgraph).parent), os.environ["PATH"]])
    log = _run([madgraph, "commands"], scratch, environment=os.environ | {"PATH": path})
    standalone = scratch / "standalone"
    model_library = standalone / "lib" / "libmodel.a"
    if not model_library.exists():
        raise RuntimeError(f"MadGraph did not build {process!r}; are make and gfortran working?\n{log[-2000:]}")

    cards = standalone / "Cards"
    _write_parameters(cards / "param_card.dat", parameters)
    (scratch / "driver.f90").write_text(DRIVER)
    # The HELAS routines hold most of the work, and MadGraph's own library of them is not optimised.
    sources = [*standalone.glob("SubProcesses/P*/matrix.f"), *sorted(standalone.glob("Source/DHELAS/*.f"))]
    compiler = [gfortran, *FLAGS, "-w", "-ffixed-line-length-132"]
    _run([*compiler, "driver.f90", *sources, model_library, "-o", cards / "time_smatrix"], scratch)
    return cards


def _write_parameters(card: Path, parameters: dict[str, float]) -> None:
    # MadGraph derives M_W from α.
    values = {
        "MZ": parameters["m_z"],
        "WZ": parameters["gamma_z"],
        "WW": parameters["gamma_w"],
        "Gf": parameters["g_f"],
        "aEWM1": 4 * np.pi / parameters["e"] ** 2,
    }
    text = card.read_text()
    for name, value in values.items():
        text = re.sub(rf"\S+(?= # {name}\b)", f"{value:.14e}", text)  # its reader keeps 20 characters
    card.write_text(text)


def _run(command: list, directory: Path, standard_input: str = "", environment: dict[str, str] | None = None) -> str:
    result = subprocess.run(
        command, cwd=directory, input=standard_input, env=environment, text=True, capture_output=True
    )
    if result.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    return result.stdout


if __name__ == "__main__":
    for name in REFERENCE_OF_PROCESS:
        time = nanoseconds_per_point(name)
        if time is None:
            raise SystemExit(f"mg5_aMC or gfortran is not on PATH. The top of {__file__} says how to install them.")
        print(f"{name}: {time:.0f} ns a point")

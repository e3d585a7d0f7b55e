"""Every private name of TensorFlow that wzfit uses. tests/test_cache.py fails if a release changes one."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.eager import context

MUST_COMPILE = "_XlaMustCompile"  # the attribute that jit_compile=True gives to a call

# TensorFlow reads TF_XLA_FLAGS once, and `import zfit` is enough for that. Later, a flag can be set only through
# these C++ functions. A mangled name spells out the types of the arguments, so a changed function is not found.
# tensorflow::AppendMarkForCompilationPassFlags(std::vector<tsl::Flag>*), in tensorflow/compiler/jit/flags.h
_LIST_FLAGS = "_ZN10tensorflow33AppendMarkForCompilationPassFlagsEPSt6vectorIN3tsl4FlagESaIS2_EE"
# xla::AppendDebugOptionsFlags(std::vector<tsl::Flag>*, DebugOptions*), in xla/debug_options_flags.h
_LIST_OPTIONS = "_ZN3xla23AppendDebugOptionsFlagsEPSt6vectorIN3tsl4FlagESaIS2_EEPNS_12DebugOptionsE"
# xla::ParseFlagsFromEnvAndIgnoreUnknown(string_view variable, const std::vector<tsl::Flag>&, bool read_again),
# in xla/parse_flags_from_env.h
_PARSE_FLAGS = (
    "_ZN3xla33ParseFlagsFromEnvAndIgnoreUnknown"
    "ESt17basic_string_viewIcSt11char_traitsIcEERKSt6vectorIN3tsl4FlagESaIS6_EEb"
)
# tensorflow::LocalDevice::use_global_threadpool_, in tensorflow/core/common_runtime/local_device.h
_SHARES_THREADS = "_ZN10tensorflow11LocalDevice22use_global_threadpool_E"
_VARIABLE = "WZFIT_XLA_FLAGS"
_flag_lock = threading.Lock()
_n_compiling = 0


class _StringView(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("data", ctypes.c_char_p))


def optimization_barrier(value: tf.Tensor) -> tf.Tensor:
    """The same value, which XLA may not fuse into its uses."""
    return xla.optimization_barrier(value)[0]


def stablehlo(concrete: Any) -> bytes:
    """The function in XLA's input language. The public way to it draws from the user's random numbers."""
    return context.context().get_compiler_ir(
        device_name=tf.config.list_logical_devices("CPU")[0].name,
        platform_name=None,
        function_name=concrete.name,
        flat_args=[tf.TensorSpec(a.shape, a.dtype) for a in concrete.inputs],
        captured_inputs=[],
        stage="stablehlo_serialized",
    )


def call_stablehlo(module: bytes, arguments: Sequence[tf.Tensor], outputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Call what ``stablehlo`` gave. The results have the types and shapes of ``outputs``."""
    types, shapes = [a.dtype for a in outputs], [a.shape for a in outputs]
    return xla.call_module(arguments, version=5, module=module, Tout=types, Sout=shapes, platforms=["CPU"])


def session_call(session: Any, inputs: list[str], outputs: list[str]) -> Callable[..., list[Any]]:
    """``session.run`` for these tensors, in the caller's thread and without its work in Python."""
    options = config_pb2.CallableOptions(feed=inputs, fetch=outputs)
    options.run_options.inter_op_thread_pool = -1
    return session._make_callable_from_options(options)


def can_set_compiler_folder() -> bool:
    """False with a build of TensorFlow that lacks the functions, or if the user has set up XLA's cache."""
    return not _user_may_have_set("TF_XLA_FLAGS", "persistent_cache") and _flag_parser() is not None


@contextmanager
def compiler_folder(folder: str) -> Iterator[None]:
    """A device that first uses XLA inside this block reads and writes its machine code in ``folder`` from then on."""
    parse = _flag_parser()
    assert parse
    quoted = folder.replace("\\", "\\\\").replace('"', '\\"')
    with _flag_lock:
        parse(f'--tf_xla_persistent_cache_directory="{quoted}"')
        try:
            yield
        finally:
            parse("--tf_xla_persistent_cache_directory=")


@contextmanager
def wide_vectors() -> Iterator[None]:
    """Whatever is compiled meanwhile uses AVX-512, if there is any. XLA has no such option for one function."""
    parse = _flag_parser()

    def count(change: int) -> None:
        global _n_compiling
        with _flag_lock:
            _n_compiling += change
            if parse and not _user_may_have_set("XLA_FLAGS", "prefer_vector_width"):
                parse(f"--xla_cpu_prefer_vector_width={512 if _n_compiling else 256}")

    count(+1)
    try:
        yield
    finally:
        count(-1)


@contextmanager
def own_threads() -> Iterator[None]:
    """A session that is made inside this block has the intra-op threads of its own configuration, not the process's."""
    shares = _shares_threads()
    with _flag_lock:
        before, shares.value = shares.value, False
        try:
            yield
        finally:
            shares.value = before


@cache
def _shares_threads() -> ctypes.c_bool:
    path = os.path.join(tf.sysconfig.get_lib(), "libtensorflow_framework.so.2")
    return ctypes.c_bool.in_dll(ctypes.PyDLL(path, os.RTLD_NOLOAD), _SHARES_THREADS)


def _user_may_have_set(variable: str, flag: str) -> bool:
    text = os.environ.get(variable, "").strip()
    return flag in text or text[:1] not in ("", "-")  # the latter names a file of flags


@cache
def _flag_parser() -> Callable[[str], None] | None:
    try:
        library = ctypes.PyDLL(os.path.join(tf.sysconfig.get_lib(), "libtensorflow_cc.so.2"), os.RTLD_NOLOAD)
        list_flags, list_options, parse_flags = library[_LIST_FLAGS], library[_LIST_OPTIONS], library[_PARSE_FLAGS]
        _shares_threads()
    except (OSError, AttributeError, ValueError):
        return None
    list_flags.restype = list_options.restype = parse_flags.restype = None
    flags = (ctypes.c_void_p * 3)()  # an empty std::vector
    list_flags(flags)
    list_options(flags, None)

    def parse(text: str) -> None:
        os.environ[_VARIABLE] = text
        parse_flags(_StringView(len(_VARIABLE), _VARIABLE.encode()), flags, ctypes.c_bool(True))
        del os.environ[_VARIABLE]

    return parse

"""From a kernel's Python to machine code, which is kept on disk for the next run."""

import ctypes
import functools
import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import torch
from llvmlite import binding, ir
from platformdirs import user_cache_path

from streamdenoise.files import whole_file
from streamdenoise.kernels import processor
from streamdenoise.kernels.memory import ADDRESS, ELEMENTS, Buffer
from streamdenoise.kernels.values import INTEGER, Value, builder

SOURCE_FOLDERS = ("denoisers", "kernels", "models", "temporal")
# The first row, the one past the last, and each tensor's address, shape and strides.
SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_int32, ctypes.c_int32, ctypes.c_char_p)
_one_at_a_time = threading.Lock()


class TensorForm(NamedTuple):
    dtype: torch.dtype
    dimensions: int


@functools.cache
def compiled(function: Callable[..., None], forms: tuple[Any, ...]) -> Callable[..., None]:
    """`forms` are the arguments, with a `TensorForm` for each tensor. It releases the GIL."""
    facts = (function.__module__, function.__name__, forms, _circumstances())
    name = f"{function.__name__}_{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}"
    path = user_cache_path("streamdenoise") / "kernels" / f"{name}.o"
    with _one_at_a_time:
        try:
            code = path.read_bytes()
        except OSError:
            code = _machine_code(_traced(name, function, forms))
            # With no folder to write to, each run compiles afresh.
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with whole_file(path) as partial:
                    partial.write_bytes(code)
        engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
        entry: Any = SIGNATURE(engine.get_function_address(name))
    # The engine owns the code's memory.
    entry.engine = engine
    return entry


def _traced(name: str, function: Callable[..., None], forms: tuple[Any, ...]) -> str:
    module = ir.Module()
    module.triple = binding.get_process_triple()
    kind = ir.FunctionType(ir.VoidType(), [INTEGER, INTEGER, ADDRESS.as_pointer()])
    entry = ir.Function(module, kind, name)
    (first, end, table), code = entry.args, ir.IRBuilder(entry.append_basic_block())
    body = code.append_basic_block()
    code.branch(body)
    code.position_at_end(body)
    builder.set(code)
    numbers = (code.load(code.gep(table, [INTEGER(place)])) for place in count())
    function(Value(first), Value(end), *_argument(forms, numbers))
    code.ret_void()
    return str(module)


def _argument(form: Any, numbers: Iterator[Any]) -> Any:
    if isinstance(form, TensorForm):
        start = builder.get().inttoptr(next(numbers), ELEMENTS[form.dtype].as_pointer())
        sizes = [Value(next(numbers)).cast("trunc", INTEGER) for _ in range(2 * form.dimensions)]
        shape, strides = sizes[: form.dimensions], sizes[form.dimensions :]
        return Buffer(start, form.dtype, shape, [*strides[:-1], 1])
    if isinstance(form, tuple):
        return tuple.__new__(type(form), [_argument(part, numbers) for part in form])
    return form


def _machine_code(text: str) -> bytes:
    module, machine = binding.parse_assembly(text), _machine()
    module.verify()
    tuning = binding.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def _machine() -> Any:
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(processor.NAME, processor.FEATURES.flatten(), jit=True)


@functools.cache
def _circumstances() -> list[str]:
    """All else that the code depends on."""
    package = Path(__file__).parents[1]
    paths = sorted(path for folder in SOURCE_FOLDERS for path in (package / folder).rglob("*.py"))
    sources = hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
    machine = [binding.get_process_triple(), processor.NAME, processor.FEATURES.flatten()]
    return [sources, llvmlite.__version__, *machine]

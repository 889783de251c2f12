"""From LLVM IR to machine code that XLA can call by name."""

import ctypes
import functools
import hashlib
import threading

import jax
import llvmlite
import llvmlite.binding as llvm

from jaxmarl_minimax.kernels.cpu import handler, object_cache

_libraries: dict[
    str, llvm.ResourceTracker
] = {}  # XLA never forgets a target, so its code must stay
_lock = threading.Lock()


def register(source: str) -> str:
    """The name of the target. It is a digest, so JAX's persistent cache cannot confuse two."""
    name = f"jaxmarl_minimax_{_digest(source)}"
    with _lock:
        if name not in _libraries:
            linker, triple = _linker(), llvm.get_process_triple()
            key = _digest(name, llvmlite.__version__, triple, *_processor())
            code = object_cache.get_or_make(key, lambda: _compile(source))
            builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
            library = builder.export_symbol(handler.NAME).link(linker, name)
            capsule = jax.ffi.pycapsule(ctypes.c_void_p(library[handler.NAME]))
            jax.ffi.register_ffi_target(name, capsule, platform="cpu")
            _libraries[name] = library
    return name


@functools.cache
def _linker() -> llvm.LLJIT:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(_target(), use_jit_link=True)


def _compile(source: str) -> bytes:
    target, context = _target(), llvm.create_context()
    module = llvm.parse_assembly(source, context)
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    # The replay has already fused, vectorised and unrolled, so LLVM has only to tidy.
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_aggressive_dce_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.add_instruction_combine_pass()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options()))
    return target.emit_object(module)


def _target() -> llvm.TargetMachine:
    cpu, features = _processor()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=cpu, features=features, reloc="pic", codemodel="small", jit=True, opt=1
    )


def _processor() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:32]

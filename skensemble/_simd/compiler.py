"""Numba's compiler, changed to make machine code once for each kernel.

Numba optimizes every function together with all that it calls, and makes machine
code of the lot. So a function six calls deep goes through LLVM seven times. Here
the parts of a kernel stay as plain LLVM IR until the kernel links them.
"""

from collections.abc import Callable
from types import CodeType, SimpleNamespace
from typing import Any

from numba.core import codegen, compiler, typed_passes, untyped_passes


class _KernelLibrary(codegen.JITCodeLibrary):
    """Leaves out the passes that serve reference counts, which kernels do without."""

    def _optimize_functions(self, module: Any) -> None:
        # Simplified alone, a short loop is unrolled before its bounds get mixed up
        # with its caller's. The wrapper that Python calls is not worth the time.
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration and module.name != "wrapper":
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _PartLibrary(_KernelLibrary):
    """Holds a function's IR for its callers, and never becomes machine code."""

    # Numba would write the function's Python globals into its machine code.
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def finalize(self) -> None:
        self._finalized = True

    def _needed(self) -> dict[Any, None]:
        """Return the libraries of all that this function reaches, each once."""
        needed: dict[Any, None] = {}
        for library in dict.fromkeys(self._linking_libraries):
            needed[library] = None
            if isinstance(library, _PartLibrary):
                needed |= library._needed()
        return needed

    def _get_module_for_linking(self) -> Any:
        whole = self._final_module.clone()
        for library in self._needed():
            if isinstance(library, _PartLibrary):
                whole.link_in(library._final_module, preserve=True)
            else:
                whole.link_in(library._get_module_for_linking(), preserve=True)
        for function in whole.functions:
            if not function.is_declaration and function.linkage.name == "external":
                function.linkage = "linkonce_odr"  # dropped where it is not called
        return whole


class Compiler(compiler.CompilerBase):
    """Compiles a kernel, or a part of one if Python cannot call the function."""

    def define_pipelines(self) -> list[Any]:
        """Choose the library, and leave out the passes that would find nothing."""
        state = self.state
        kind = _PartLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
        unused = {typed_passes.NopythonRewrites}  # of array expressions
        if not any(isinstance(c, CodeType) for c in state.func_id.code.co_consts):
            unused.add(untyped_passes.InlineClosureLikes)
        pipeline.passes = [step for step in pipeline.passes if step[0] not in unused]
        pipeline.finalize()
        return [pipeline]


def with_deep_stack(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function that recurses deeply, as the compiler does.

    CPython maps and unmaps 16 KiB of stack each time that calls cross the end of the
    last. For this large frame it maps 1 MiB, and the other half serves its callees.
    """
    return function(*args)


with_deep_stack.__code__ = with_deep_stack.__code__.replace(co_stacksize=2**16)

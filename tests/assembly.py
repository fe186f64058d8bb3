"""Print the assembly of the hot loops for another CPU: python -m tests.assembly NEON.

It needs a process of its own, as a function is compiled for one instruction set only.
"""

import sys

import numba
import numpy as np
from llvmlite import binding

from skensemble._simd import jit, targets, vector

MACHINES = {
    targets.AVX2: ("x86_64-unknown-linux-gnu", "haswell"),
    targets.NEON: ("arm64-apple-darwin", "apple-m1"),
}


def assembly(function, types, triple, cpu):
    """Compile a function to LLVM's IR, and that for a CPU."""
    part = jit.helper(function)
    part.compile(types)
    compiled = part.overloads[types]
    module = compiled.library._get_module_for_linking()
    module.get_function(compiled.fndesc.llvm_func_name).linkage = "external"
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(triple).create_target_machine(cpu, opt=3)
    module.triple, module.data_layout = triple, str(machine.target_data)
    options = binding.create_pipeline_tuning_options(speed_level=3)
    builder = binding.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return machine.emit_assembly(module)


def hot_loops():
    """Return, by name, functions in which no lane need leave a vector."""
    from skensemble._tree.kernels import slots

    def compress(rows, out):
        own = vector.load(rows, 0, 16)
        vector.store(out, 0, vector.compress(own, own > 7))

    def pick(table, rows, out):
        vector.store(out, 0, vector.pick(table, 0, 32, vector.load(rows, 0, 32)))

    def convert(x, out):
        whole = vector.convert(vector.load(x, 0, 16), np.int64)
        vector.store(out, 0, vector.convert(whole + 1, np.float64))

    def small_tree(tests, bins, out):
        slots._slots_of_span(tests, bins, 0, out)

    rows, bins = np.zeros(1, np.int32), np.zeros((1, 1), np.uint8)
    return {
        compress: (rows, rows),
        pick: (rows, rows, rows),
        convert: (np.zeros(1), np.zeros(1)),
        small_tree: (slots.SlotTest.array(1), bins, bins[0]),
    }


if __name__ == "__main__":
    targets.instruction_set = lambda: sys.argv[1]
    numba.config.BOUNDSCHECK = 0
    for function, arguments in hot_loops().items():
        types = tuple(map(numba.typeof, arguments))
        print(assembly(function, types, *MACHINES[sys.argv[1]]))

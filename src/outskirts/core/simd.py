"""Two small matrix products and a pair of sums, all kept in vector registers.

Our networks' matrices are so small that BLAS spends much of its time packing them. Numba cannot
vectorise across the outer loop of a product by itself, so this module writes the instructions of
one tile, whose size suits the processor. Activations are float32 arrays of shape (units, `BATCH`)
from `allocate`.
"""

import platform
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils, codegen

from outskirts.core.compiled import in_place

BATCH = 256
_STRIDE = BATCH + 16  # rows a power of two apart would compete for the same cache sets


def _tiling(features: str) -> tuple[int, int, int]:
    """The numbers in a vector, and the rows and vectors in a tile of `product`.

    A tile's sums, one row of inputs and one weight must fit in the registers together.
    """
    if "+avx512f" in features:  # 32 registers
        return 16, 3, 4
    if platform.machine().lower() in ("arm64", "aarch64"):  # 32
        return 4, 6, 4
    return (8 if "+avx" in features else 4), 6, 2  # 16


_CHOSEN = vars(config)["CPU_FEATURES"]  # by NUMBA_CPU_FEATURES, if at all
LANES, _ROWS, _VECTORS = _tiling(codegen.get_host_cpu_features() if _CHOSEN is None else _CHOSEN)
_DOWN, _ACROSS = 4, 3  # a tile of `outer_product`
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ZERO = _VECTOR(None)

intrinsic: Any = extending.intrinsic  # its type hints do not drop the typing context


def allocate(units: int) -> np.ndarray:
    """Zeroed activations, with every row at the start of a cache line."""
    memory = np.zeros(units * _STRIDE + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + units * _STRIDE].reshape(units, _STRIDE)


class _Tile:
    """Writes the code of a tile of sums, for an intrinsic whose arrays come first."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.context, self.builder, self.kinds = context, builder, signature.args
        self.arrays = [
            context.make_array(kind)(context, builder, argument)
            for kind, argument in zip(self.kinds, arguments, strict=True)
            if isinstance(kind, types.Array)
        ]

    def sums(self, rows: int, columns: int) -> list[list[Any]]:
        """Variables that start at zero."""
        return [
            [cgutils.alloca_once_value(self.builder, _ZERO) for _ in range(columns)]
            for _ in range(rows)
        ]

    def number(self, n: int, row: Any, column: Any) -> Any:
        """The address of an element of array ``n``."""
        return cgutils.get_item_pointer(
            self.context, self.builder, self.kinds[n], self.arrays[n], [row, column]
        )

    def vector(self, n: int, row: Any, column: Any, down: int = 0, across: int = 0) -> Any:
        """The address of a vector of activations, so many rows and vectors on."""
        builder = self.builder
        start = builder.add(builder.mul(row, row.type(_STRIDE)), column)
        first = builder.gep(self.arrays[n].data, [start])
        moved = builder.gep(first, [row.type(down * _STRIDE + across * LANES)])
        return builder.bitcast(moved, _VECTOR.as_pointer())

    def load(self, *place: Any) -> Any:
        return self.builder.load(self.vector(*place), align=4)

    def splat(self, number: Any) -> Any:
        first = self.builder.insert_element(_ZERO, number, ir.IntType(32)(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    def add_product(self, total: Any, a: Any, b: Any) -> None:
        builder, kind = self.builder, ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fma = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        builder.store(builder.call(fma, [a, b, builder.load(total)]), total)

    def totals(self, vectors: list[Any]) -> list[Any]:
        """The sum over each of four vectors. Folding two at a time leaves no lane idle."""

        def fold(a: Any, b: Any, lanes: list[int], apart: int) -> Any:
            kind = ir.VectorType(ir.IntType(32), len(lanes))
            masks = kind(lanes), kind([lane + apart for lane in lanes])
            return self.builder.fadd(*(self.builder.shuffle_vector(a, b, mask) for mask in masks))

        pairs = [i + j for i in range(0, LANES, 4) for j in (0, 2, LANES, LANES + 2)]
        a, b, c, d = vectors
        total = fold(fold(a, b, pairs, 1), fold(c, d, pairs, 1), pairs, 1)
        while (half := total.type.count // 2) >= 4:
            total = fold(total, total, list(range(half)), half)
        return [self.builder.extract_element(total, ir.IntType(32)(i)) for i in range(4)]


@intrinsic
def _product_tile(_: Any, weights: Any, x: Any, out: Any, row: Any, column: Any, gated: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        tile, (row, column, gated) = _Tile(context, builder, signature, arguments), arguments[3:]
        sums = tile.sums(_ROWS, _VECTORS)
        depth = builder.extract_value(tile.arrays[0].shape, 1)
        builder.assume(builder.icmp_signed(">", depth, depth.type(0)))  # spares much dead code
        with cgutils.for_range(builder, depth) as loop:
            inputs = [tile.load(1, loop.index, column, 0, j) for j in range(_VECTORS)]
            for i, totals in enumerate(sums):
                weight = builder.load(tile.number(0, builder.add(row, row.type(i)), loop.index))
                for total, vector in zip(totals, inputs, strict=True):
                    tile.add_product(total, tile.splat(weight), vector)
        for i, j in np.ndindex(_ROWS, _VECTORS):
            value = builder.load(sums[i][j])
            is_open = builder.fcmp_ordered(">", tile.load(2, row, column, i, j), _ZERO)
            value = builder.select(gated, builder.select(is_open, value, _ZERO), value)
            builder.store(value, tile.vector(2, row, column, i, j), align=4)

    return types.void(weights, x, out, types.intp, types.intp, types.boolean), code


@intrinsic
def _outer_tile(_: Any, delta: Any, x: Any, out: Any, row: Any, columns: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        tile, row = _Tile(context, builder, signature, arguments), arguments[3]
        columns, sums = cgutils.unpack_tuple(builder, arguments[4]), tile.sums(_ACROSS, _DOWN)
        with cgutils.for_range(builder, row.type(BATCH // LANES)) as loop:
            at = builder.mul(loop.index, row.type(LANES))
            inputs = [tile.load(1, column, at) for column in columns]
            for i in range(_DOWN):
                pull = tile.load(0, row, at, i)
                for totals, vector in zip(sums, inputs, strict=True):
                    tile.add_product(totals[i], pull, vector)
        for column, totals in zip(columns, sums, strict=True):
            for i, total in enumerate(tile.totals([builder.load(each) for each in totals])):
                builder.store(total, tile.number(2, builder.add(row, row.type(i)), column))

    return types.void(delta, x, out, types.intp, types.UniTuple(types.intp, _ACROSS)), code


@intrinsic
def row_sums(_: Any, a: Any, b: Any, row: Any, a_origin: Any, b_origin: Any) -> Any:
    """The sums over one row of ``a`` and of ``a * b``, with each measured from its origin.

    The compiler would add them up in one chain, in which each step waits for the last.
    """

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        tile, (row, *origins) = _Tile(context, builder, signature, arguments), arguments[2:]
        sums = tile.sums(2, 4)
        with cgutils.for_range(builder, row.type(BATCH // LANES // 4)) as loop:
            at = builder.mul(loop.index, row.type(4 * LANES))
            for j, (total, moment) in enumerate(zip(*sums, strict=True)):
                a, b = (
                    builder.fsub(tile.load(n, row, at, 0, j), tile.splat(origins[n]))
                    for n in (0, 1)
                )
                builder.store(builder.fadd(builder.load(total), a), total)
                tile.add_product(moment, a, b)
        both = [reduce(builder.fadd, map(builder.load, each)) for each in sums]
        return context.make_tuple(builder, signature.return_type, tile.totals(both * 2)[:2])

    return types.UniTuple(types.float32, 2)(a, b, types.intp, types.float32, types.float32), code


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring ``array.flat[index]`` into the cache, without waiting for it."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        options = [cgutils.int32_t(n) for n in (0, 2, 1)]  # to read; level 2; data
        kind = ir.FunctionType(ir.VoidType(), [a.type for a in (address, *options)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *options])

    return types.void(array, types.intp), code


@in_place
def product(weights: np.ndarray, x: np.ndarray, out: np.ndarray, gated: bool) -> None:
    """``out = weights @ x``. The rows must divide by 6.

    If ``gated``, the result is 0 wherever ``out`` was not positive before.
    """
    for column in range(0, BATCH, _VECTORS * LANES):
        for row in range(0, weights.shape[0], _ROWS):
            _product_tile(weights, x, out, row, column, gated)


@in_place
def outer_product(delta: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """``out = delta @ x.T``. The rows must divide by 4."""
    last = out.shape[1] - 1
    for k in range(0, last + 1, _ACROSS):
        columns = k, min(k + 1, last), min(k + 2, last)  # a ragged tile repeats its last column
        for row in range(0, out.shape[0], _DOWN):
            _outer_tile(delta, x, out, row, columns)

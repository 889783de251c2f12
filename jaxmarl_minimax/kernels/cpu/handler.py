"""The function that XLA calls, as LLVM IR. It runs `@item` for each item of a batch.

The structures are those of `xla/ffi/api/c_api.h`, in version 0.3 of XLA's foreign function
interface. XLA refuses a handler whose version it no longer supports.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int64

NAME = "handler"
_LEAST_RANK = 2

_PRELUDE = f"""
%Buffers = type {{i64, ptr, i64, ptr, ptr}}
%CallFrame = type {{i64, ptr, ptr, ptr, i32, %Buffers, %Buffers}}
%Buffer = type {{i64, ptr, i32, ptr}}
%Extension = type {{i64, i32, ptr, ptr}}
%Version = type {{i64, ptr, i32, i32}}
%Metadata = type {{i64, %Version, i32}}

define internal ptr @data(ptr %buffers, i64 %position) alwaysinline {{
  %list.field = getelementptr %Buffers, ptr %buffers, i32 0, i32 4
  %list = load ptr, ptr %list.field
  %entry = getelementptr ptr, ptr %list, i64 %position
  %buffer = load ptr, ptr %entry
  %data.field = getelementptr %Buffer, ptr %buffer, i32 0, i32 3
  %data = load ptr, ptr %data.field
  ret ptr %data
}}

define ptr @{NAME}(ptr %frame) nounwind {{
  %extension.field = getelementptr %CallFrame, ptr %frame, i32 0, i32 1
  %extension = load ptr, ptr %extension.field
  %is.plain = icmp eq ptr %extension, null
  br i1 %is.plain, label %execute, label %extended
extended:
  %kind.field = getelementptr %Extension, ptr %extension, i32 0, i32 1
  %kind = load i32, ptr %kind.field
  %asks.metadata = icmp eq i32 %kind, 1
  br i1 %asks.metadata, label %describe, label %execute
describe:
  %metadata.field = getelementptr %Extension, ptr %extension, i32 0, i32 3
  %metadata = load ptr, ptr %metadata.field
  %version = getelementptr %Metadata, ptr %metadata, i32 0, i32 1
  store %Version {{i64 24, ptr null, i32 0, i32 3}}, ptr %version
  %traits = getelementptr %Metadata, ptr %metadata, i32 0, i32 2
  store i32 0, ptr %traits
  ret ptr null
execute:
  %operands = getelementptr %CallFrame, ptr %frame, i32 0, i32 5
  %results = getelementptr %CallFrame, ptr %frame, i32 0, i32 6
  %layout = call ptr @data(ptr %operands, i64 0)"""


class Pointer(NamedTuple):
    """An argument of `@item`: which buffer it is in, and the batch's shape there."""

    buffers: str  # "operands" or "results"
    position: int
    lengths: tuple[int, ...] = ()  # 1 along an axis that shares it
    item_bytes: int = 0


def layout_of(pointers: Sequence[Pointer], shape: tuple[int, ...]) -> Int64[np.ndarray, "rank k"]:
    """Operand 0. For each axis of the batch, its length and then each pointer's stride in bytes."""

    def stride(pointer: Pointer, axis: int) -> int:
        moves = pointer.lengths[axis : axis + 1] > (1,)
        return moves * math.prod(pointer.lengths[axis + 1 :]) * pointer.item_bytes

    rows = [[n, *(stride(x, axis) for x in pointers)] for axis, n in enumerate(shape) if n > 1]
    return np.array([[1, *[0] * len(pointers)]] * (_LEAST_RANK - len(rows)) + rows, np.int64)


def batch_loop(pointers: Sequence[Pointer], rank: int) -> str:
    """The lengths and strides are data, so one compiled program serves batches of any shape."""
    lines, columns = [_PRELUDE], range(len(pointers) + 1)
    for k, pointer in enumerate(pointers, 1):
        lines.append(f"%at{k}.0 = call ptr @data(ptr %{pointer.buffers}, i64 {pointer.position})")
    for axis in range(1, rank + 1):
        for k in columns:
            entry, position = f"%entry{k}.{axis}", (axis - 1) * len(columns) + k
            lines.append(f"{entry} = getelementptr i64, ptr %layout, i64 {position}")
            lines.append(f"%step{k}.{axis} = load i64, ptr {entry}")
        lines += [
            f"br label %enter{axis}",
            f"enter{axis}:",
            f"br label %loop{axis}",
            f"loop{axis}:",
        ]
        lines.append(f"%i{axis} = phi i64 [0, %enter{axis}], [%next{axis}, %leave{axis}]")
        for k in columns[1:]:
            lines.append(f"%bytes{k}.{axis} = mul i64 %i{axis}, %step{k}.{axis}")
            lines.append(
                f"%at{k}.{axis} = getelementptr i8, ptr %at{k}.{axis - 1}, i64 %bytes{k}.{axis}"
            )
    lines.append(f"call void @item({', '.join(f'ptr %at{k}.{rank}' for k in columns[1:])})")
    lines.append(f"br label %leave{rank}")
    for axis in range(rank, 0, -1):
        lines += [
            f"leave{axis}:",
            f"%next{axis} = add i64 %i{axis}, 1",
            f"%more{axis} = icmp ult i64 %next{axis}, %step0.{axis}",
            f"br i1 %more{axis}, label %loop{axis}, label %leave{axis - 1}",
        ]
    return "\n".join([*lines, "leave0:", "ret ptr null", "}"])

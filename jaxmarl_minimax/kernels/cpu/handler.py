"""The function that XLA calls, as LLVM IR. It runs `@item` for each item of a batch.

The structures are those of `xla/ffi/api/c_api.h`, in version 0.3 of XLA's foreign function
interface. XLA refuses a handler whose version it no longer supports.
"""

from collections.abc import Sequence
from typing import NamedTuple

NAME = "handler"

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
  %lengths = call ptr @data(ptr %operands, i64 0)"""


class Pointer(NamedTuple):
    """An argument of `@item`: its buffer, an item's bytes there, and the batch axes that it has."""

    buffers: str  # "operands" or "results"
    position: int
    item_bytes: int = 0
    axes: Sequence[int] = ()


def batch_loop(pointers: Sequence[Pointer], rank: int) -> str:
    """Operand 0 holds the length of each of the batch's `rank` axes, so one program serves all."""
    lines = [_PRELUDE]
    for k, pointer in enumerate(pointers):
        lines.append(f"%start{k} = call ptr @data(ptr %{pointer.buffers}, i64 {pointer.position})")
    lines.append("br label %enter0")
    for axis in range(rank):
        lines += [
            f"enter{axis}:",
            f"%length{axis}.field = getelementptr i64, ptr %lengths, i64 {axis}",
            f"%length{axis} = load i64, ptr %length{axis}.field",
            f"br label %loop{axis}",
            f"loop{axis}:",
            f"%i{axis} = phi i64 [0, %enter{axis}], [%next{axis}, %leave{axis + 1}]",
            f"br label %enter{axis + 1}",
        ]
    lines.append(f"enter{rank}:")
    for k, pointer in enumerate(pointers):
        item = "0"
        for axis in pointer.axes:
            lines.append(f"%row{k}.{axis} = mul i64 {item}, %length{axis}")
            lines.append(f"{(item := f'%item{k}.{axis}')} = add i64 %row{k}.{axis}, %i{axis}")
        lines.append(
            f"%own{k} = getelementptr [{pointer.item_bytes} x i8], ptr %start{k}, i64 {item}"
        )
    lines.append(f"call void @item({', '.join(f'ptr %own{k}' for k in range(len(pointers)))})")
    lines.append(f"br label %leave{rank}")
    for axis in reversed(range(rank)):
        lines += [
            f"leave{axis + 1}:",
            f"%next{axis} = add i64 %i{axis}, 1",
            f"%more{axis} = icmp ult i64 %next{axis}, %length{axis}",
            f"br i1 %more{axis}, label %loop{axis}, label %leave{axis}",
        ]
    return "\n".join([*lines, "leave0:", "ret ptr null", "}"])

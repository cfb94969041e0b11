"""Loops in which each step needs the one before. These routines serve operators that otherwise run on NumPy."""

from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.math import maximum, minimum
from arrayort.eps.cpu.staging.values import Variable
from arrayort.ops.warping import DIAGONAL, HORIZONTAL, VERTICAL

MEASURES = 5  # Of a box: its lower corner, its upper corner and its area.


def suppress(k: Builder) -> None:
    """Marks the candidates that contests keep, until it has compared about `budget` pairs.

    `progress` has the contest, the next place among the candidates, and how many boxes that contest has kept.
    """
    measures, winners, threshold = (k.pointer_parameter("float") for _ in range(3))
    first_columns, candidates, ends, progress = (k.pointer_parameter("i64") for _ in range(4))
    is_kept = k.pointer_parameter("i8")
    columns, room, contests, limit, budget = (k.integer_parameter() for _ in range(5))
    contest, place, count = state = [Variable(progress[at]) for at in range(3)]
    spent = Variable(k.integer(0))
    with k.repeat_while(lambda: (contest.get() < contests) & (spent.get() < budget)):
        for is_over in k.cases((place.get() >= ends[contest.get()]) | (count.get() >= limit)):
            if is_over:
                place.set(ends[contest.get()])
                contest.add(1)
                count.set(0)
                continue
            column = first_columns[contest.get()] + candidates[place.get()]
            box = [measures[columns * row + column] for row in range(MEASURES)]
            own, at, hits = [x.splat() for x in box], Variable(k.integer(0)), Variable(k.integer(0))
            with k.repeat_while(lambda: (at.get() < count.get()) & (hits.get() == 0)):  # noqa: B023
                other = [winners.load(room * row + at.get()) for row in range(MEASURES)]
                height, width = (minimum(own[2 + n], other[2 + n]) - maximum(own[n], other[n]) for n in range(2))
                shared = height * width
                overlaps = (height > 0) & (width > 0) & (shared / (own[4] + other[4] - shared) > threshold[0])
                hits.set((overlaps & k.first_lanes(count.get() - at.get())).packed())
                at.add(k.lanes)
            with k.when(hits.get() == 0):
                for row, value in enumerate(box):
                    winners[room * row + count.get()] = value
                is_kept[place.get()] = k.integer(1, "i8")
                count.add(1)
            place.add(1)
            spent.add(at.get() + 1)
    for number, variable in enumerate(state):
        progress[number] = variable.get()


def warp(k: Builder) -> None:
    """Advances `totals`, the costs of reaching one row's cells, by some rows, and notes each cell's cheapest step."""
    costs, totals, steps = k.pointer_parameter("float"), k.pointer_parameter("float"), k.pointer_parameter("i8")
    rows, columns = k.integer_parameter(), k.integer_parameter()
    for row in k.range(rows):
        diagonal, left = Variable(totals[0]), Variable(totals[0].like(float("inf")))
        totals[0] = left.get()
        for column in k.range(columns):
            above, cell = totals[column + 1], row * columns + column
            is_diagonal = (diagonal.get() < above) & (diagonal.get() < left.get())
            is_vertical = (above < diagonal.get()) & (above < left.get())
            steps[cell] = is_diagonal.select(DIAGONAL, is_vertical.select(VERTICAL, k.integer(HORIZONTAL, "i8")))
            left.set(costs[cell] + is_diagonal.select(diagonal.get(), is_vertical.select(above, left.get())))
            totals[column + 1] = left.get()
            diagonal.set(above)


def tally(k: Builder) -> None:
    """Numbers distinct codes as they appear. A slot of the hash table holds 0, or a code's number plus 1."""
    codes, firsts, numbers, counts, total = (k.pointer_parameter("i64") for _ in range(5))
    slots = k.pointer_parameter("i32")
    start, stop, factor, bits = (k.integer_parameter() for _ in range(4))
    mask, shift = (k.integer(1) << bits) - 1, 64 - bits
    for at in k.range(stop, start=start):
        mixed = codes[at] * factor
        slot, number = (
            Variable(((mixed ^ mixed.unsigned_shift_right(32)) * factor).unsigned_shift_right(shift)),
            Variable(k.integer(-1)),
        )
        with k.repeat_while(lambda: number.get() < 0):  # noqa: B023
            held = slots[slot.get()].convert("sext", "i64") - 1
            for is_free in k.cases(held < 0):
                if is_free:
                    number.set(new := total[0])
                    firsts[new], counts[new], total[0] = at, k.integer(0), new + 1
                    slots[slot.get()] = (new + 1).convert("trunc", "i32")
                else:
                    number.set((codes[firsts[held]] == codes[at]).select(held, -1))
                    slot.set((slot.get() + 1) & mask)
        numbers[at] = number.get()
        counts[number.get()] += 1

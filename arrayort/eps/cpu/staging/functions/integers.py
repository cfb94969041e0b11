"""Integer division, powers and shifts, with NumPy's results where LLVM's instructions would trap or give poison."""

from arrayort.eps.cpu.staging.values import Staged, Variable


def _divided(a: Staged, b: Staged, *, signed: bool) -> tuple[Staged, Staged]:
    """The truncated quotient and its remainder. Both are 0 for a divisor of 0."""
    may_trap = ((b == 0) | (b == -1)) if signed else b == 0
    divisor = may_trap.select(1, b)
    if a.element == "i64":
        quotient = a.derive(f"{'sdiv' if signed else 'udiv'} {a}, {divisor.name}")
    else:  # Only floats divide as vectors. With this many spare bits, a quotient never rounds up to a whole number.
        element = "double" if a.element == "i32" else "float"
        top, bottom = (x.convert("sitofp" if signed else "uitofp", element) for x in (a, divisor))
        quotient = (top / bottom).convert("fptosi" if signed else "fptoui", a.element)
    return may_trap.select(a * b, quotient), a - quotient * divisor


def _rounded_up(rest: Staged, b: Staged) -> Staged:
    """Whether the truncated quotient of signed integers is above the exact quotient."""
    return (rest != 0) & ((rest ^ b) < 0)


def floor_divide(a: Staged, b: Staged, *, signed: bool) -> Staged:
    quotient, rest = _divided(a, b, signed=signed)
    return _rounded_up(rest, b).select(quotient - 1, quotient) if signed else quotient


def fmod(a: Staged, b: Staged, *, signed: bool) -> Staged:
    return _divided(a, b, signed=signed)[1]


def remainder(a: Staged, b: Staged, *, signed: bool) -> Staged:
    rest = fmod(a, b, signed=signed)
    return _rounded_up(rest, b).select(rest + b, rest) if signed else rest


def power(base: Staged, exponent: Staged, *, signed: bool) -> Staged:
    if signed:  # A negative exponent gives 0, unless the base is 1 or -1, for which only its parity counts.
        result = power(base, (exponent < 0).select(exponent & 1, exponent), signed=False)
        return ((exponent < 0) & (base != 1) & (base != -1)).select(0, result)
    product, square, bits = Variable(base.like(1)), Variable(base), Variable(exponent)

    def take_lowest_bit() -> None:
        product.set(((bits.get() & 1) != 0).select(product.get() * square.get(), product.get()))
        square.set(square.get() * square.get())
        bits.set(bits.get().unsigned_shift_right(1))

    for _ in range(2):  # Squares and cubes need no loop.
        take_lowest_bit()
    with base.builder.repeat_while(lambda: (bits.get() != 0).any()):
        take_lowest_bit()
    return product.get()


def left_shift(x: Staged, count: Staged) -> Staged:
    return count.unsigned_less(x.width).select(x << count, 0)


def right_shift(x: Staged, count: Staged, *, signed: bool) -> Staged:
    within = count.unsigned_less(x.width)
    return x >> within.select(count, x.width - 1) if signed else within.select(x.unsigned_shift_right(count), 0)

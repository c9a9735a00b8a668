"""The arithmetic of constraints in C, as `space/exact.py` defines it. `@` stands for a header's prefix.

A value is an exact fraction while its parts fit the compiler's widest integer, and after that a double.
"""

from autotune.space.exact import TOLERANCE

# It needs no library. An operation that has no result, such as a division by zero, clears `ok`.
EXACT = r"""
/* Constraints are worked out in exact fractions, so that 3 * 0.1 <= 0.3 holds. */
#ifdef __SIZEOF_INT128__
__extension__ typedef __int128 @wide;
#else
typedef long long @wide;
#endif

/* Where bottom is 0, only real counts. */
typedef struct { @wide top, bottom; double real; } @value;

static inline double @size(double x) { return x < 0 ? -x : x; }
static inline int @fits(double x) { return @size(x) < (sizeof(@wide) > 8 ? 1e38 : 9e18); }
static inline @value @real(double x) { @value v = {0, 0, x}; return v; }
static inline @value @whole(@wide n) { @value v = {n, 1, (double)n}; return v; }
static inline @value @negative(@value a) { @value v = {-a.top, a.bottom, -a.real}; return v; }
static inline @value @abs(@value a) { return a.real < 0 ? @negative(a) : a; }

static inline @value @ratio(@wide top, @wide bottom) {
    @wide a = top, b = bottom;
    @value v;
    if (bottom == 1) return @whole(top);
    while (b) { @wide rest = a % b; a = b; b = rest; }
    if ((a < 0) != (bottom < 0)) a = -a;
    v.top = top / a;
    v.bottom = bottom / a;
    v.real = (double)v.top / (double)v.bottom;
    return v;
}

/* A double of at most 14 digits is taken for that decimal. */
static inline @value @decimal(double x) {
    int large = @size(x) >= 9007199254740992.0;
    double scale;
    if (!@fits(x)) return @real(x);
    if (!large && x == (double)(long long)x) return @whole((long long)x);
    for (scale = 10; scale <= 1e22 && @fits(scale); scale *= 10) {
        double scaled = large ? x / scale : x * scale;
        if (@size(scaled) < 1e14) {
            long long top = (long long)(scaled + (x < 0 ? -0.5 : 0.5));
            if (large && (double)top * scale == x) return @whole(top * (@wide)scale);
            if (!large && (double)top / scale == x) return @ratio(top, (@wide)scale);
        }
    }
    return @real(x);
}

/* Whether both are exact, and can be brought to one denominator. */
static inline int @both_exact(@value a, @value b) {
    double bottom = (double)a.bottom * (double)b.bottom;
    return bottom != 0 && @fits(bottom * (1 + @size(a.real) + @size(b.real)));
}

/* Below 0, 0 or above 0, as a is to b. */
static inline double @compare(@value a, @value b) {
    double gap = @size(a.real - b.real);
    if (@both_exact(a, b)) return (double)(a.top * b.bottom - b.top * a.bottom);
    if (a.real == b.real) return 0;
    return gap < TOLERANCE * @size(a.real) || gap < TOLERANCE * @size(b.real) ? 0 : a.real - b.real;
}

static inline @value @min(@value a, @value b) { return @compare(b, a) < 0 ? b : a; }
static inline @value @max(@value a, @value b) { return @compare(b, a) > 0 ? b : a; }

static inline @value @add(@value a, @value b) {
    if (!@both_exact(a, b)) return @real(a.real + b.real);
    return @ratio(a.top * b.bottom + b.top * a.bottom, a.bottom * b.bottom);
}

static inline @value @subtract(@value a, @value b) {
    return @compare(a, b) == 0 ? @whole(0) : @add(a, @negative(b));
}

static inline @value @multiply(@value a, @value b) {
    double bottom = (double)a.bottom * (double)b.bottom;
    if (bottom == 0 || !@fits(bottom * (1 + @size(a.real * b.real)))) return @real(a.real * b.real);
    return @ratio(a.top * b.top, a.bottom * b.bottom);
}

static inline @value @divide(@value a, @value b, int *ok) {
    if (b.real == 0) { *ok = 0; return b; }
    return a.bottom && b.bottom ? @multiply(a, @ratio(b.bottom, b.top)) : @real(a.real / b.real);
}

static inline @value @floor(@value a, int *ok) {
    if (a.bottom) return @whole(a.top / a.bottom - (a.top % a.bottom < 0));
    if (@fits(a.real)) return @whole((@wide)a.real - ((double)(@wide)a.real > a.real));
    if (a.real - a.real != 0) *ok = 0;
    return a;
}

static inline @value @ceil(@value a, int *ok) { return @negative(@floor(@negative(a), ok)); }
static inline @value @int(@value a, int *ok) { return a.real < 0 ? @ceil(a, ok) : @floor(a, ok); }

/* A half goes to the even side. */
static inline @value @round(@value a, int *ok) {
    @value below = @floor(@real(a.real), ok);
    double rest = a.real - below.real;
    return rest > 0.5 || (rest == 0.5 && below.top % 2) ? @add(below, @whole(1)) : below;
}

/* Python's % of two doubles. No step of this long division rounds. */
static inline double @real_remainder(double a, double b, int *ok) {
    double rest = @size(a), step = @size(b);
    if (b == 0 || a - a != 0 || b - b != 0) { *ok = 0; return 0; }
    while (step <= rest / 2) step *= 2;
    for (; step >= @size(b); step /= 2)
        if (rest >= step) rest -= step;
    rest = a < 0 ? -rest : rest;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline @value @quotient(@value a, @value b, int *ok) {
    if (a.bottom && b.bottom) return @floor(@divide(a, b, ok), ok);
    return @real(@round(@divide(@real(a.real - @real_remainder(a.real, b.real, ok)), b, ok), ok).real);
}

static inline @value @remainder(@value a, @value b, int *ok) {
    if (!a.bottom || !b.bottom) return @real(@real_remainder(a.real, b.real, ok));
    if (a.bottom == 1 && b.bottom == 1 && b.top > 0 && a.top >= 0 && a.real < 9e18 && b.real < 9e18)
        return @whole((long long)a.top % (long long)b.top);
    return @add(a, @negative(@multiply(b, @quotient(a, b, ok))));
}

static inline @wide @bits(@value a, int *ok) {
    if (a.bottom != 1) *ok = 0;
    return a.top;
}

static inline @value @whole_power(@value base, @value exponent, int *ok) {
    @value result = @whole(1);
    @wide left = @bits(exponent, ok);
    if (left < 0 || (left > 4096 && @size(base.real) > 1)) { *ok = 0; return result; }
    for (; left; left /= 2, base = @multiply(base, base))
        if (left % 2) result = @multiply(result, base);
    return result;
}
""".replace("TOLERANCE", repr(TOLERANCE))

# For powers, roots and logarithms, which need the maths library.
INEXACT = r"""
static inline @value @finite(double x, int *ok) {
    if (x - x != 0) *ok = 0;
    return @real(x);
}

static inline @value @power(@value a, @value b, int *ok) {
    if (a.bottom == 1 && b.bottom == 1 && b.top >= 0) return @whole_power(a, b, ok);
    return @finite(pow(a.real, b.real), ok);
}
"""

// A paragraph that begins with `// for T in` stands once for each of those types. A cast from a
// floating-point number is C's here, and is made only where the value fits.

class Math {
    static final double PI = 3.141592653589793, E = 2.718281828459045, TAU = 6.283185307179586;

    static native double sqrt(double x);
    static native double cbrt(double x);
    static native double floor(double x);
    static native double ceil(double x);
    static native double rint(double x);
    static native double exp(double x);
    static native double expm1(double x);
    static native double log(double x);
    static native double log10(double x);
    static native double log1p(double x);
    static native double sin(double x);
    static native double cos(double x);
    static native double tan(double x);
    static native double asin(double x);
    static native double acos(double x);
    static native double atan(double x);
    static native double sinh(double x);
    static native double cosh(double x);
    static native double tanh(double x);
    static native double atan2(double y, double x);
    static native double hypot(double x, double y);
    static native double IEEEremainder(double x, double y);

    // for T in float double
    static native $T abs($T x);
    static native $T max($T a, $T b);
    static native $T min($T a, $T b);
    static native $T fma($T a, $T b, $T c);
    static native $T copySign($T magnitude, $T sign);
    static $T signum($T x) {
        return x > 0 ? 1 : x < 0 ? -1 : x;
    }

    static double pow(double x, double y) {
        return abs(x) == 1 && !Double.isFinite(y) ? Double.NaN : Java.pow(x, y);
    }
    static long round(double x) {
        double below = floor(x);
        return Java.toLong(x - below >= 0.5 ? below + 1 : below);
    }
    static int round(float x) {
        float below = Java.floor(x);
        return Java.toInt(x - below >= 0.5f ? below + 1 : below);
    }
    static double toRadians(double degrees) {
        return degrees * 0.017453292519943295;
    }
    static double toDegrees(double radians) {
        return radians * 57.29577951308232;
    }

    // for T in int long
    static $T abs($T x) {
        return x < 0 ? -x : x;
    }
    static $T max($T a, $T b) {
        return a > b ? a : b;
    }
    static $T min($T a, $T b) {
        return a < b ? a : b;
    }
    static $T floorDiv($T x, $T y) {
        $T quotient = x / y;
        return x % y != 0 && (x < 0) != (y < 0) ? quotient - 1 : quotient;
    }
    static $T floorMod($T x, $T y) {
        $T rest = x % y;
        return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
    }
    static $T addExact($T x, $T y) {
        $T sum = x + y;
        if (((x ^ sum) & (y ^ sum)) < 0) throw new ArithmeticException();
        return sum;
    }
    static $T subtractExact($T x, $T y) {
        $T difference = x - y;
        if (((x ^ y) & (x ^ difference)) < 0) throw new ArithmeticException();
        return difference;
    }

    static int floorMod(long x, int y) {
        return (int) floorMod(x, (long) y);
    }
    static int toIntExact(long x) {
        if ((int) x != x) throw new ArithmeticException();
        return (int) x;
    }
}

// The other functions of this class promise digits that a device does not give.
class StrictMath {
    static final double PI = Math.PI, E = Math.E;

    static native double sqrt(double x);
    static native double floor(double x);
    static native double ceil(double x);
    static native double rint(double x);

    // for T in int long float double
    static $T abs($T x) {
        return Math.abs(x);
    }
    static $T max($T a, $T b) {
        return Math.max(a, b);
    }
    static $T min($T a, $T b) {
        return Math.min(a, b);
    }

}

class Double {
    static final double MAX_VALUE = 1.7976931348623157e308, MIN_VALUE = 4.9406564584124654e-324;
    static final double MIN_NORMAL = 2.2250738585072014e-308;
    static final double POSITIVE_INFINITY = 1e999, NEGATIVE_INFINITY = -1e999, NaN = 0.0 / 0.0;
    static final int SIZE = 64, BYTES = 8;

    static native boolean isNaN(double x);
    static boolean isInfinite(double x) {
        return Math.abs(x) == POSITIVE_INFINITY;
    }
    static native boolean isFinite(double x);
    static native double max(double a, double b);
    static native double min(double a, double b);
    static double sum(double a, double b) {
        return a + b;
    }
    static native long doubleToRawLongBits(double x);
    static native double longBitsToDouble(long bits);
    static long doubleToLongBits(double x) {
        return isNaN(x) ? 0x7ff8000000000000L : doubleToRawLongBits(x);
    }
    static int hashCode(double x) {
        return Long.hashCode(doubleToLongBits(x));
    }
    static int compare(double a, double b) {
        return a < b ? -1 : a > b ? 1 : Long.compare(doubleToLongBits(a), doubleToLongBits(b));
    }
}

class Float {
    static final float MAX_VALUE = 3.4028235e38f, MIN_VALUE = 1.4e-45f, MIN_NORMAL = 1.17549435e-38f;
    static final float POSITIVE_INFINITY = 1e99f, NEGATIVE_INFINITY = -1e99f, NaN = 0.0f / 0.0f;
    static final int SIZE = 32, BYTES = 4;

    static native boolean isNaN(float x);
    static boolean isInfinite(float x) {
        return Math.abs(x) == POSITIVE_INFINITY;
    }
    static native boolean isFinite(float x);
    static native float max(float a, float b);
    static native float min(float a, float b);
    static float sum(float a, float b) {
        return a + b;
    }
    static native int floatToRawIntBits(float x);
    static native float intBitsToFloat(int bits);
    static int floatToIntBits(float x) {
        return isNaN(x) ? 0x7fc00000 : floatToRawIntBits(x);
    }
    static int hashCode(float x) {
        return Integer.hashCode(floatToIntBits(x));
    }
    static int compare(float a, float b) {
        return a < b ? -1 : a > b ? 1 : Integer.compare(floatToIntBits(a), floatToIntBits(b));
    }
}

class Integer extends Of_int {
    static final int MAX_VALUE = 2147483647, MIN_VALUE = -2147483648, SIZE = 32, BYTES = 4;

    static long toUnsignedLong(int x) {
        return x & 0xffffffffL;
    }
    static int hashCode(int x) {
        return x;
    }
}

class Long extends Of_long {
    static final long MAX_VALUE = 9223372036854775807L, MIN_VALUE = -9223372036854775808L;
    static final int SIZE = 64, BYTES = 8;

    static int hashCode(long x) {
        return (int) (x ^ x >>> 32);
    }
}

// for T in int long
class Of_$T {
    static native int bitCount($T bits);
    static int numberOfLeadingZeros($T bits) {
        return bits == 0 ? bitCount(($T) -1) : Java.leadingZeros(bits);
    }
    static int numberOfTrailingZeros($T bits) {
        return bits == 0 ? bitCount(($T) -1) : Java.trailingZeros(bits);
    }
    static $T rotateLeft($T bits, int distance) {
        return bits << distance | bits >>> -distance;
    }
    static $T rotateRight($T bits, int distance) {
        return bits >>> distance | bits << -distance;
    }
    static int compare($T a, $T b) {
        return a < b ? -1 : a > b ? 1 : 0;
    }
    static $T sum($T a, $T b) {
        return a + b;
    }
    static int signum($T x) {
        return compare(x, 0);
    }
    static $T max($T a, $T b) {
        return a > b ? a : b;
    }
    static $T min($T a, $T b) {
        return a < b ? a : b;
    }
}

class Short {
    static final short MAX_VALUE = 32767, MIN_VALUE = -32768;

    static int toUnsignedInt(short x) {
        return x & 0xffff;
    }
}

class Byte {
    static final byte MAX_VALUE = 127, MIN_VALUE = -128;

    static int toUnsignedInt(byte x) {
        return x & 0xff;
    }
}

class Character {
    static final char MAX_VALUE = 65535, MIN_VALUE = 0;
}

class Arrays {

    // for T in boolean byte short char int long float double
    static void fill($T[] array, $T value) {
        for (int i = 0; i < array.length; i++) array[i] = value;
    }
    static void fill($T[] array, int first, int end, $T value) {
        if (first < 0 || first > end || end > array.length) throw new IllegalArgumentException();
        for (int i = first; i < end; i++) array[i] = value;
    }
    static native $T[] copyOf($T[] original, int length);
    static native $T[] copyOfRange($T[] original, int first, int end);

    // for T in byte short char int long float double
    static void sort($T[] array) {
        for (int gap = array.length / 3 + 1; gap > 0; gap = gap == 2 ? 1 : gap * 2 / 5) {
            for (int i = gap; i < array.length; i++) {
                $T item = array[i];
                int at = i;
                for (; at >= gap && Java.precedes(item, array[at - gap]); at -= gap) array[at] = array[at - gap];
                array[at] = item;
            }
        }
    }

}

// The front end has the code for the methods of these classes.

// for T in int long
class Atomic_$T {
    native $T get();
    native $T $TValue();
    native void set($T value);
    native void lazySet($T value);
    native $T incrementAndGet();
    native $T decrementAndGet();
    native $T getAndIncrement();
    native $T getAndDecrement();
    native $T addAndGet($T amount);
    native $T getAndAdd($T amount);
    native $T updateAndGet(Object function);
    native $T getAndUpdate(Object function);
    native $T accumulateAndGet($T operand, Object function);
    native $T getAndAccumulate($T operand, Object function);
}
class Atomics_$T {
    native int length();
    native $T get(int index);
    native void set(int index, $T value);
    native void lazySet(int index, $T value);
    native $T incrementAndGet(int index);
    native $T decrementAndGet(int index);
    native $T getAndIncrement(int index);
    native $T getAndDecrement(int index);
    native $T addAndGet(int index, $T amount);
    native $T getAndAdd(int index, $T amount);
    native $T updateAndGet(int index, Object function);
    native $T getAndUpdate(int index, Object function);
    native $T accumulateAndGet(int index, $T operand, Object function);
    native $T getAndAccumulate(int index, $T operand, Object function);
}

class AtomicInteger extends Atomic_int {}
class AtomicLong extends Atomic_long {}
class AtomicIntegerArray extends Atomics_int {}
class AtomicLongArray extends Atomics_long {}

class AtomicBoolean {
    native boolean get();
    native void set(boolean value);
}

class LongAdder {
    native long sum();
    native long longValue();
    native void add(long amount);
    native void increment();
    native void decrement();
}

class DoubleAdder {
    native double sum();
    native double doubleValue();
    native void add(double amount);
}

class System {

    // for T in boolean byte short char int long float double
    static void arraycopy($T[] source, int first, $T[] target, int at, int count) {
        if ((first | at | count) < 0 || count > source.length - first || count > target.length - at)
            throw new IndexOutOfBoundsException();
        // The two may be one array.
        if (at <= first) {
            for (int i = 0; i < count; i++) target[at + i] = source[first + i];
        } else {
            for (int i = count - 1; i >= 0; i--) target[at + i] = source[first + i];
        }
    }

}

// What the language itself needs.
class Java {
    static native double pow(double x, double y);
    static native float floor(float x);
    static double square(double x) {
        return x * x;
    }
    static int checkedIndex(int index, int length) {
        if (index >= 0 && index < length) return index;
        throw new ArrayIndexOutOfBoundsException();
    }
    static int checkedLength(int length) {
        if (length < 0) throw new NegativeArraySizeException();
        return length;
    }
    static int checkedWidth(int width) {
        return Math.max(checkedLength(width), 0);
    }
    static boolean isSame(int identity, int other) {
        if (identity == 0 && other == 0) throw new IllegalStateException();
        return identity == other;
    }
    static double compensatedSum(double sum, double error, double plainSum) {
        double total = sum - error;
        return isNaN(total) && Double.isInfinite(plainSum) ? plainSum : total;
    }
    static boolean precedes(long a, long b) {
        return a < b;
    }
    static boolean precedes(float a, float b) {
        return Float.compare(a, b) < 0;
    }
    static boolean precedes(double a, double b) {
        return Double.compare(a, b) < 0;
    }

    // for T in boolean byte short char int long float double
    static void copyRange($T[] original, int first, $T[] copy) {
        if (first < 0 || first > original.length) throw new ArrayIndexOutOfBoundsException();
        for (int i = 0; i < copy.length; i++)
            if (i < original.length - first) copy[i] = original[first + i];
    }

    // for T in int long
    static native int leadingZeros($T bits);
    static native int trailingZeros($T bits);

    // for T in float double
    static int toInt($T x) {
        return Java.isNaN(x) ? 0 : x >= 0x1p31f ? Integer.MAX_VALUE : x <= -0x1p31f ? Integer.MIN_VALUE : (int) x;
    }
    static long toLong($T x) {
        return Java.isNaN(x) ? 0 : x >= 0x1p63f ? Long.MAX_VALUE : x <= -0x1p63f ? Long.MIN_VALUE : (long) x;
    }
    static native boolean isNaN($T x);

}

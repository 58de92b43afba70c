/* kernlift runtime: whether the Java code that calls a kernel is what the kernel was made from. */

/* kernlift runtime: whether a kernel may use a Java class, which the loop would initialise. */

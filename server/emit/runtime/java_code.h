/* kernlift runtime: the instructions of a Java method, and the ways between them. */

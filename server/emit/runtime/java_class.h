/* kernlift runtime: reads the class files of a running Java program. */

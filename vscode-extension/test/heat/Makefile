CFLAGS = -O2 -Iinclude -DSIZE=512
OBJECTS = app/main.o solver/diffuse.o solver/source.o

heat: $(OBJECTS)
	$(CC) $(OBJECTS) -lm -o $@

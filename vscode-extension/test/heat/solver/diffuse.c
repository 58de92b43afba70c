#include "plate.h"

void diffuse(plate next, plate now) {
    for (int y = 1; y < SIZE - 1; y++)
        for (int x = 1; x < SIZE - 1; x++)
            next[y][x] = (now[y - 1][x] + now[y + 1][x] + now[y][x - 1] + now[y][x + 1] + now[y][x]) / 5;
}

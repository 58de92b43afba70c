#include "plate.h"

void warm(plate cells, int lamps) {
    for (int y = 0; y < SIZE; y++)
        for (int x = 0; x < SIZE; x++) {
            float heat = 1;
            for (int k = 0; k < lamps; k++) {
                float dx = x - k * 37 % SIZE, dy = y - k * 91 % SIZE;
                heat += 1000 / (50 + dx * dx + dy * dy);
            }
            cells[y][x] = heat;
        }
}

typedef float plate[SIZE][SIZE];

void diffuse(plate next, plate now);
void warm(plate cells, int lamps);

static inline float peak(plate cells) {
    float most = 0;
    for (int i = 0; i < SIZE; i++)
        most = cells[i][i] > most ? cells[i][i] : most;
    return most;
}

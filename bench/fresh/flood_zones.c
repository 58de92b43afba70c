// sizes: 20 250000
/* A spatial join: the flood zone (a polygon) in which each building stands, and the buildings and residents of every zone. */
#include <stdbool.h>
#include "bench.h"

#define ZONES_ACROSS 12
#define ZONES (ZONES_ACROSS * ZONES_ACROSS)
#define MAX_VERTICES 160

typedef struct {
    double x, y;
} Point;

typedef struct {
    Point low, high;
    int first_vertex, vertex_count;
} Zone;

typedef struct {
    Point place;
    int residents, zone;
} Building;

static bool contains(const Point *ring, int count, Point p) {
    bool inside = false;
    for (int i = 0, j = count - 1; i < count; j = i++) {
        Point a = ring[j], b = ring[i];
        if ((a.y > p.y) == (b.y > p.y)) continue;
        double side = (b.x - a.x) * (p.y - a.y) - (b.y - a.y) * (p.x - a.x);
        if ((side > 0) == (b.y > a.y)) inside = !inside;
    }
    return inside;
}

MEASURED int join(Building *buildings, int count, const Zone *zones, int zone_count, const Point *vertices, int *zone_buildings,
                  long *zone_residents) {
    int safe = 0;
    memset(zone_buildings, 0, zone_count * sizeof *zone_buildings);
    memset(zone_residents, 0, zone_count * sizeof *zone_residents);
    // [
    #pragma omp parallel for schedule(dynamic, 256) reduction(+ : safe)
    for (int b = 0; b < count; b++) {
        Point p = buildings[b].place;
        int found = -1;
        for (int z = 0; z < zone_count; z++) {
            const Zone *zone = &zones[z];
            if (p.x < zone->low.x || p.x > zone->high.x || p.y < zone->low.y || p.y > zone->high.y) continue;
            if (contains(vertices + zone->first_vertex, zone->vertex_count, p)) {
                found = z;
                break;
            }
        }
        buildings[b].zone = found;
        if (found < 0) {
            safe++;
        } else {
            #pragma omp atomic
            zone_buildings[found]++;
            #pragma omp atomic
            zone_residents[found] += buildings[b].residents;
        }
    }
    // ]
    return safe;
}

int main(int argc, char **argv) {
    const int count = argument(argc, argv, 1);
    Zone *zones = zeroed(ZONES, sizeof *zones);
    Point *vertices = zeroed(ZONES * MAX_VERTICES, sizeof *vertices);
    int used = 0;
    for (int z = 0; z < ZONES; z++) {
        Point centre = {z % ZONES_ACROSS + 0.5, z / ZONES_ACROSS + 0.5};
        int half = 8 + next_random() % (MAX_VERTICES / 2 - 8);
        zones[z] = (Zone){centre, centre, used, 2 * half};
        for (int v = 0; v < 2 * half; v++) {
            /* Round a ragged circle, half of it at a time. */
            double t = 2.0 * (v % half) / half - 1;
            double reach = (v < half ? 1 : -1) * (0.35 + 0.003 * (next_random() % 100)) / (1 + t * t);
            Point p = {centre.x + reach * (1 - t * t), centre.y + reach * 2 * t};
            if (p.x < zones[z].low.x) zones[z].low.x = p.x;
            if (p.y < zones[z].low.y) zones[z].low.y = p.y;
            if (p.x > zones[z].high.x) zones[z].high.x = p.x;
            if (p.y > zones[z].high.y) zones[z].high.y = p.y;
            vertices[used++] = p;
        }
    }
    double *easting = random_doubles(count), *northing = random_doubles(count);
    Building *buildings = zeroed(count, sizeof *buildings);
    for (int b = 0; b < count; b++)
        buildings[b] = (Building){{ZONES_ACROSS * easting[b], ZONES_ACROSS * northing[b]}, next_random() % 9, -1};
    int *zone_buildings = zeroed(ZONES, sizeof *zone_buildings), safe = 0;
    long *zone_residents = zeroed(ZONES, sizeof *zone_residents);
    TIME(argument(argc, argv, 2), safe = join(buildings, count, zones, ZONES, vertices, zone_buildings, zone_residents));
    printf("%d\n", safe);
    show(buildings, count * sizeof *buildings);
    show(zone_buildings, ZONES * sizeof *zone_buildings);
    show(zone_residents, ZONES * sizeof *zone_residents);
}

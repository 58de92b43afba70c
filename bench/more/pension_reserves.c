// sizes: 20 60000
// tolerance: 1e-7
/* The reserve for each member of a pension fund, by projecting monthly survival and cash flows, and the total of each scheme. */
#include <math.h>
#include <stdbool.h>

#include "bench.h"

#define OLDEST 110
#define SCHEMES 8

typedef enum { LEVEL, ESCALATING, GUARANTEED } Benefit;

typedef struct {
    int age, retirement_age, scheme;
    bool is_female;
    Benefit benefit;
    double contribution, pension;
} Member;

MEASURED void value_fund(int n, const Member *members, double mortality[2][OLDEST], const double *discount, double *reserve,
                         double *scheme_total) {
    for (int scheme = 0; scheme < SCHEMES; scheme++) scheme_total[scheme] = 0;
    // [
    #pragma omp parallel for
    for (int i = 0; i < n; i++) {
        const Member member = members[i];
        double alive = 1, alive_at_retirement = 1, payment = member.pension, value = 0;
        for (int month = 0; month < 12 * (OLDEST - member.age); month++) {
            int age = member.age + month / 12;
            if (age < member.retirement_age) {
                value -= alive * member.contribution * discount[month];
                alive_at_retirement = alive;
            } else {
                bool is_certain = member.benefit == GUARANTEED && age < member.retirement_age + 10;
                value += (is_certain ? alive_at_retirement : alive) * payment * discount[month];
                if (member.benefit == ESCALATING && month % 12 == 11) payment *= 1.025;
            }
            alive *= 1 - mortality[member.is_female][age] / 12;
        }
        reserve[i] = value;
        #pragma omp atomic
        scheme_total[member.scheme] += value;
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    Member *members = zeroed(n, sizeof *members);
    double mortality[2][OLDEST], discount[12 * OLDEST], scheme_total[SCHEMES];
    double *reserve = zeroed(n, sizeof *reserve), total = 0, weighted = 0;
    for (int age = 0; age < OLDEST; age++) {
        mortality[0][age] = 0.0005 + 0.00003 * exp(0.095 * age);
        mortality[1][age] = 0.7 * mortality[0][age];
    }
    for (int month = 0; month < 12 * OLDEST; month++) discount[month] = pow(1.03, -month / 12.0);
    for (int i = 0; i < n; i++) {
        members[i].age = 22 + next_random() % 65;
        members[i].retirement_age = 60 + next_random() % 9;
        members[i].scheme = next_random() % SCHEMES;
        members[i].is_female = next_random() % 2;
        members[i].benefit = next_random() % 3;
        members[i].contribution = 100 + next_random() % 200;
        members[i].pension = 800 + next_random() % 2000;
    }
    TIME(argument(argc, argv, 2), value_fund(n, members, mortality, discount, reserve, scheme_total));
    for (int i = 0; i < n; i++) total += fabs(reserve[i]);
    for (int scheme = 0; scheme < SCHEMES; scheme++) weighted += (scheme + 1) * scheme_total[scheme];
    printf("%.9g %.9g\n", total, weighted);
}

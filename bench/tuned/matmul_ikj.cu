// counted: 192
#include "product.h"

extern "C" void matmul_ikj(int n, const double *a, const double *b, double *c) { product(n, a, b, c); }

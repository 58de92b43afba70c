// counted: 192
#include "product.h"

extern "C" void matmul(int n, const float *a, const float *b, float *c) { product(n, a, b, c); }

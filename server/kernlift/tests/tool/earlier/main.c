#include <stdio.h>
#include "brighten_kernel.h"

struct image {
    int width;
    unsigned char *pixels;
};

static int brighten(struct image *image) {
    int i, last = 0;
    if (!brighten_on_device(image)) {
        for (i = 0; i < image->width; i++) {
            last = image->pixels[i] + 3;
            image->pixels[i] = last;
        }
    }
    return 0;
}

int main(void) {
    static unsigned char pixels[100];
    struct image image = {100, pixels};
    int last = brighten(&image);
    printf("%d %d\n", pixels[99], last);
}

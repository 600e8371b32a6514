// A small ray tracer, whose branches depend on floating-point results. Usage: rays FRAMES
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SPHERES = 12, SIDE = 96, BOUNCES = 4 };

struct vector {
    double x, y, z;
};

static struct sphere {
    struct vector centre;
    double radius, shine;
} spheres[SPHERES];

static struct vector along(struct vector from, struct vector direction, double distance) {
    return (struct vector){from.x + direction.x * distance, from.y + direction.y * distance,
                           from.z + direction.z * distance};
}

static double dot(struct vector a, struct vector b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

static struct vector unit(struct vector a) {
    return along((struct vector){0}, a, 1 / sqrt(dot(a, a)));
}

static const struct sphere *nearest(struct vector from, struct vector direction, double *distance) {
    const struct sphere *hit = NULL;
    for (const struct sphere *each = spheres; each < spheres + SPHERES; each++) {
        struct vector offset = along(each->centre, from, -1);
        double middle = dot(offset, direction);
        double square = middle * middle - dot(offset, offset) + each->radius * each->radius;
        if (square < 0)
            continue;
        double entry = middle - sqrt(square);
        if (entry > 1e-6 && (!hit || entry < *distance)) {
            hit = each;
            *distance = entry;
        }
    }
    return hit;
}

static double shade(struct vector from, struct vector direction, int bounces) {
    double distance = 0;
    const struct sphere *hit = nearest(from, direction, &distance);
    if (!hit)
        return direction.y > 0 ? 0.3 * direction.y : 0.05;
    struct vector point = along(from, direction, distance), sun = unit((struct vector){1, 2, -1});
    struct vector normal = unit(along(point, hit->centre, -1));
    double light = dot(normal, sun);
    if (light < 0 || nearest(point, sun, &distance))
        light = 0;
    if (bounces && hit->shine > 0.3)
        light += hit->shine *
                 shade(point, along(direction, normal, -2 * dot(direction, normal)), bounces - 1);
    return light;
}

int main(int argc, char **argv) {
    double sum = 0;
    for (long frame = argc > 1 ? strtol(argv[1], NULL, 10) : 1; frame > 0; frame--) {
        for (int i = 0; i < SPHERES; i++) {
            double angle = i + 0.01 * (double)frame;
            spheres[i] = (struct sphere){
                {3 * sin(angle), 2 * cos(2 * angle), 8 + i % 3}, 0.6 + 0.05 * i, i % 4 * 0.25};
        }
        for (int y = 0; y < SIDE; y++)
            for (int x = 0; x < SIDE; x++)
                sum += shade((struct vector){0},
                             unit((struct vector){x - SIDE / 2.0, y - SIDE / 2.0, SIDE}), BOUNCES);
    }
    printf("%.3f\n", sum);
    return 0;
}

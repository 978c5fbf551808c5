/* Reads SRTM elevation tiles. A tile such as N52E004.hgt is a square of big-endian 16-bit heights in metres,
 * north row first, that covers one degree. Its name gives its south-west corner.
 *
 *     cc -shared -fPIC -I ../include hgt.c -o hgt.so
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "ndkeep_plugin.h"

enum { ELEVATION, LATITUDE, LONGITUDE };

typedef struct {
    FILE *file;
    uint64_t side;
    double south, west;
} Tile;

static NdkText text(const char *string) { return (NdkText){string, strlen(string)}; }

static int32_t fail(const NdkHost *host, uint32_t kind, const char *message) {
    host->fail(host->context, kind, text(message));
    return 1;
}

/* The format has no signature, so the name must do. */
static uint32_t probe(const NdkSource *source) {
    const char *extension = strrchr(source->path, '.');
    return extension && strcasecmp(extension, ".hgt") == 0 ? NDK_MINE : NDK_NOT_MINE;
}

static void close_tile(void *handle) {
    Tile *tile = handle;
    if (tile->file) fclose(tile->file);
    free(tile);
}

static int32_t measure(Tile *tile, const char *path, const NdkHost *host) {
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    char hemisphere[2], meridian[2];
    int latitude, longitude;
    if (sscanf(name, "%1[NSns]%2d%1[EWew]%3d", hemisphere, &latitude, meridian, &longitude) != 4)
        return fail(host, NDK_UNSUPPORTED, "its name does not give a corner, as N52E004.hgt does");
    tile->south = strchr("Nn", *hemisphere) ? latitude : -latitude;
    tile->west = strchr("Ee", *meridian) ? longitude : -longitude;

    if (!(tile->file = fopen(path, "rb")) || fseek(tile->file, 0, SEEK_END) != 0)
        return fail(host, NDK_UNREADABLE, strerror(errno));
    uint64_t bytes = ftell(tile->file);
    for (tile->side = 2; 2 * tile->side * tile->side < bytes;) tile->side++;
    return 2 * tile->side * tile->side == bytes ? 0 : fail(host, NDK_TRUNCATED, "it is not a whole square of heights");
}

static void *open_tile(const NdkSource *source, const NdkHost *host) {
    Tile *tile = calloc(1, sizeof *tile);
    if (!tile) {
        fail(host, NDK_TOO_LARGE, "there is no memory");
    } else if (measure(tile, source->path, host) != 0) {
        close_tile(tile);
        return NULL;
    }
    return tile;
}

static void units(const NdkHost *host, size_t variable, const char *value) {
    NdkText item = text(value);
    host->attribute(host->context, variable, text("units"), NDK_UTF8, &item, 1);
}

/* ndkeep applies _FillValue itself, so voids become nulls. */
static int32_t describe(void *handle, const NdkHost *host) {
    const Tile *tile = handle;
    const NdkDimension axes[] = {{text("lat"), tile->side}, {text("lon"), tile->side}};
    const int16_t void_height = INT16_MIN;
    host->variable(host->context, text("elevation"), NDK_INT16, axes, 2);
    host->variable(host->context, text("lat"), NDK_FLOAT64, &axes[0], 1);
    host->variable(host->context, text("lon"), NDK_FLOAT64, &axes[1], 1);
    host->attribute(host->context, ELEVATION, text("_FillValue"), NDK_INT16, &void_height, 1);
    units(host, ELEVATION, "m");
    units(host, LATITUDE, "degrees_north");
    units(host, LONGITUDE, "degrees_east");
    return 0;
}

static int32_t read_heights(const Tile *tile, const uint64_t *start, const uint64_t *count, int16_t *heights) {
    for (uint64_t row = start[0]; row < start[0] + count[0]; row++) {
        if (fseek(tile->file, 2 * (row * tile->side + start[1]), SEEK_SET) != 0) return 1;
        for (uint64_t column = 0; column < count[1]; column++) {
            int high = getc(tile->file), low = getc(tile->file);
            if (low == EOF) return 1;
            *heights++ = (int16_t)(high << 8 | low);
        }
    }
    return 0;
}

static void release(struct ArrowArray *array) {
    free(array->buffers);
    array->release = NULL;
}

static int32_t read_slab(void *handle, size_t variable, const uint64_t *start, const uint64_t *count, size_t rank,
                         struct ArrowArray *out, const NdkHost *host) {
    const Tile *tile = handle;
    uint64_t length = rank == 2 ? count[0] * count[1] : count[0];
    /* One allocation holds the two buffer pointers (no validity, values) and then the values. */
    const void **buffers = calloc(1, 2 * sizeof *buffers + length * (rank == 2 ? sizeof(int16_t) : sizeof(double)));
    if (!buffers) return fail(host, NDK_TOO_LARGE, "there is no memory");
    void *values = buffers + 2;
    buffers[1] = values;

    if (variable == ELEVATION && read_heights(tile, start, count, values) != 0) {
        free(buffers);
        return fail(host, NDK_TRUNCATED, "it ends early");
    }
    for (uint64_t index = 0; variable != ELEVATION && index < length; index++) {
        double offset = (double)(start[0] + index) / (tile->side - 1);
        ((double *)values)[index] = variable == LATITUDE ? tile->south + 1 - offset : tile->west + offset;
    }
    *out = (struct ArrowArray){.length = length, .n_buffers = 2, .buffers = buffers, .release = release};
    return 0;
}

const NdkPlugin *ndkeep_plugin(void) {
    static const NdkPlugin plugin = {NDK_INTERFACE_VERSION, "hgt", probe, open_tile, describe, read_slab, close_tile};
    return &plugin;
}

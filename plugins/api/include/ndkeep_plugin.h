/* The ndkeep plugin interface, version 1. docs/plugins.md explains how to use it.
 *
 * A plugin is a shared library that exports ndkeep_plugin(). It runs in a worker process, on one
 * thread, with one file open at a time. Whatever is passed to a call is borrowed for that call only.
 * Later releases may append members to NdkSource and NdkHost; they change nothing that is here.
 */
#ifndef NDKEEP_PLUGIN_H
#define NDKEEP_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NDK_INTERFACE_VERSION 1

/* Laid out as the Arrow C data interface prescribes. */
#ifndef ARROW_C_DATA_INTERFACE
struct ArrowArray {
    int64_t length;
    int64_t null_count;
    int64_t offset;
    int64_t n_buffers;
    int64_t n_children;
    const void **buffers;
    struct ArrowArray **children;
    struct ArrowArray *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};
#endif

/* Value types, in the machine's byte order. Beside each is the Arrow layout that read() returns. */
enum {
    NDK_INT8 = 1, NDK_INT16, NDK_INT32, NDK_INT64,
    NDK_UINT8, NDK_UINT16, NDK_UINT32, NDK_UINT64,
    NDK_FLOAT32, NDK_FLOAT64,
    NDK_BOOL,         /* uint8: zero is false */
    NDK_CHAR,         /* uint8: one character of a NetCDF char array */
    NDK_BYTES,        /* large binary: text in the recipe's text_encoding */
    NDK_UTF8,         /* large binary: text known to be UTF-8 */
    NDK_TIMESTAMP_US, /* int64 since 1970; for this and the next two, INT64_MIN is null */
    NDK_DURATION_US,  /* int64 */
    NDK_DURATION_NS   /* int64 */
};

/* Why a file cannot be read. Each is a failure kind of the report. */
enum { NDK_UNREADABLE = 1, NDK_TRUNCATED, NDK_CORRUPT, NDK_UNSUPPORTED, NDK_TOO_LARGE, NDK_CRASHED };

/* What probe() answers. The highest answer gets the file. */
enum { NDK_NOT_MINE = 0, NDK_CAN_READ, NDK_MINE };

/* The owner of a global attribute or warning. Any other owner is a variable's index. */
#define NDK_GLOBAL SIZE_MAX

typedef struct { const char *data; size_t length; } NdkText; /* Not NUL-terminated. */

typedef struct { NdkText name; uint64_t size; } NdkDimension; /* The name may be empty. */

/* Reads a folder store that is not on a local disk. Keys are relative to the store, with "/".
 * Both functions return 0 on success, and may be called from any thread. Through a copy of this
 * struct that outlives the file, they fail. */
typedef struct {
    void *context;
    int32_t (*list)(void *context, void (*each)(void *state, NdkText key, uint64_t size), void *state);
    int32_t (*read)(void *context, NdkText key, uint64_t offset, uint8_t *into, size_t length);
} NdkStore;

typedef struct {
    const char *path;      /* NUL-terminated. With a store it only gives the name. */
    NdkText head;          /* The file's first 4096 bytes or fewer; empty for a folder. */
    const NdkStore *store; /* NULL for a local file or folder. Valid until close(). */
} NdkSource;

/* How a plugin speaks to ndkeep. Pass context as the first argument. */
typedef struct {
    void *context;
    /* Gives the reason before a call fails. */
    void (*fail)(void *context, uint32_t kind, NdkText message);
    /* The rest are for describe(). Variables get the indices 0, 1, ... in the order of these calls. */
    void (*variable)(void *context, NdkText name, uint32_t type, const NdkDimension *dimensions, size_t rank);
    /* values holds count numbers of the type, or count NdkText for NDK_BYTES and NDK_UTF8. */
    void (*attribute)(void *context, size_t owner, NdkText name, uint32_t type, const void *values, size_t count);
    /* Names a variable that cannot be stored. The reason completes "it is left out because ...".
     * An empty one gives no warning, for content that is no data; the file is still not safe to delete. */
    void (*omit)(void *context, NdkText name, NdkText reason);
    void (*warn)(void *context, size_t owner, NdkText message);
    /* Optional: the bytes that each text of a variable takes, where the metadata tells. The size limit counts them. */
    void (*text_size)(void *context, size_t variable, uint64_t bytes);
    /* Optional: says that the variable's writer may never have chosen a fill. If 0, or the highest value of an
     * unsigned type, is then taken for one, the user gets a warning. */
    void (*doubt_fill)(void *context, size_t variable);
    /* Optional, for exports: declares a dimension, in the file's order, whether or not a variable uses it. */
    void (*dimension)(void *context, NdkText name, uint64_t size, int32_t is_unlimited);
    /* For the bundled NetCDF plugin, whose topics may change. A topic that ndkeep does not know is ignored. */
    void (*note)(void *context, NdkText topic, NdkText text);
} NdkHost;

typedef struct {
    uint32_t interface_version; /* NDK_INTERFACE_VERSION */
    const char *name;           /* What a recipe writes after "format:". */
    uint32_t (*probe)(const NdkSource *source);
    /* Returns the plugin's own handle, or NULL after host->fail. */
    void *(*open)(const NdkSource *source, const NdkHost *host);
    /* describe and read return 0, or anything else after host->fail. */
    int32_t (*describe)(void *file, const NdkHost *host);
    /* Fills out with the values as stored, flat and in C order. start and count have rank entries. */
    int32_t (*read)(void *file, size_t variable, const uint64_t *start, const uint64_t *count, size_t rank,
                    struct ArrowArray *out, const NdkHost *host);
    void (*close)(void *file);
} NdkPlugin;

const NdkPlugin *ndkeep_plugin(void);

#ifdef __cplusplus
}
#endif
#endif

/* Operators that only a workspace can run, since they use files or blobs that are not tensors. */
#include "formats/caffe2/context.h"

#define DATABASE_ARGUMENTS                                                             \
    "db: string: the path, under the workspace's folder unless absolute_path is set\n" \
    "absolute_path: int = 0: 1 takes the path as it is\n"                              \
    "strip_prefix: string: cuts each name up to the end of the first match of this text\n"

static const tz_c2_schema counting[] = {
    {
        .name = "CreateMutex",
        .signature = "() -> (mutex: value)",
        .doc = "Makes a mutex, for AtomicIter.",
        .example = "mutex = CreateMutex()\n"
                   "count = int64([0])\n"
                   "count = AtomicIter(mutex, count)\n"
                   "count == int64([1])\n",
    },
    {
        .name = "AtomicIter",
        .signature = "(mutex: value, count: int64) -> (count: int64)",
        .in_place = "1=0",
        .doc = "Adds one to a counter while it holds the mutex, so that nets that run at once lose "
               "no count.",
        .operands = "count: one element, which is not negative\n",
        .example = "mutex = CreateMutex()\n"
                   "count = int64([41])\n"
                   "count = AtomicIter(mutex, count)\n"
                   "count == int64([42])\n",
    },
};

static const tz_c2_schema databases[] = {
    {
        .name = "Save",
        .signature = "(blobs...: value) -> ()",
        .doc = "Writes tensors, Int8 tensors, strings, mutexes and database readers to a new "
               "minidb file, which replaces an old one only once it is whole.",
        .arguments = DATABASE_ARGUMENTS
        "db_type: string: minidb\n"
        "blob_name_overrides: strings: a name for each blob, in place of its own\n"
        "chunk_size: int = 1000000: the most elements in one record; 0 for no limit\n",
        .example = "X = float32([1, 2])\n"
                   "() = Save(X, db='saved.minidb', db_type='minidb')\n"
                   "Y = Load(db='saved.minidb', db_type='minidb', source_blob_names=['X'])\n"
                   "Y == float32([1, 2])\n",
    },
    {
        .name = "Load",
        .signature = "(readers?...: value) -> (blobs?...: value)",
        .doc = "Reads blobs that Save wrote.",
        .operands = "readers: from CreateDB, to be read in place of db\n",
        .arguments = DATABASE_ARGUMENTS
        "dbs: strings: several paths, in place of db\n"
        "db_type: string: minidb or lmdb\n"
        "add_prefix: string: goes before each stored name, after strip_prefix\n"
        "source_blob_names: strings: the stored name of each output, in place of its own\n"
        "load_all: int = 0: 1 adds every stored blob to the workspace\n"
        "allow_incomplete: int = 0: 1 leaves an output that is not stored as it is\n",
        .example = "X = int32([[1, 2, 3]])\n"
                   "() = Save(X, db='saved.minidb', db_type='minidb', chunk_size=2)\n"
                   "old_X = Load(db='saved.minidb', db_type='minidb', add_prefix='old_')\n"
                   "old_X == int32([[1, 2, 3]])\n",
    },
    {
        .name = "CreateDB",
        .signature = "() -> (reader: value)",
        .doc = "Opens a database for reading, at its first record.",
        .arguments = "db: string: the path\n"
                     "db_type: string: minidb or lmdb\n"
                     "num_shards: int = 1: the reader takes one record in so many\n"
                     "shard_id: int = 0: which of them\n",
        .example = "X = float32([1, 2])\n"
                   "() = Save(X, db='saved.minidb', db_type='minidb', absolute_path=1)\n"
                   "reader = CreateDB(db='saved.minidb', db_type='minidb')\n"
                   "Y = Load(reader, source_blob_names=['X'])\n"
                   "Y == float32([1, 2])\n",
    },
    {
        .name = "TensorProtosDBInput",
        .signature = "(reader: value) -> (tensors...: any)",
        .doc = "Reads the next records of a database, and starts again after the last. Each is a "
               "TensorProtos with a tensor for each output.",
        .operands = "reader: from CreateDB\n",
        .arguments = "batch_size: int = 0: how many records to stack along a new first axis; 0 "
                     "gives one as it is\n",
        .example =
            "# One record: the sizes of its key and value, the key, and the int32 vector [7].\n"
            "frombuffer(bytes.fromhex('01000000 08000000 6b 0a06080110022007'), uint8)"
            ".tofile('one.minidb') is None\n"
            "reader = CreateDB(db='one.minidb', db_type='minidb')\n"
            "Y = TensorProtosDBInput(reader, batch_size=2)\n"
            "Y == int32([[7], [7]])\n",
    },
};

TZ_C2_FAMILY(counting, "Counting across threads", counting);
TZ_C2_FAMILY(databases, "Saving, loading and databases", databases);

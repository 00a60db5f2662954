// Code generated from package kernels by "make cuda-generate". DO NOT EDIT.
#pragma once

typedef char* Address;
typedef long long Int;

enum {
  op_add = 15,
  op_sub = 16,
  op_mul = 17,
  op_div = 18,
  op_min = 19,
  op_max = 20,
  op_pow = 21,
  op_atan2 = 22,
  op_less = 23,
  op_lessequal = 24,
  op_equal = 25,
  op_neg = 26,
  op_abs = 27,
  op_sign = 28,
  op_floor = 29,
  op_sqrt = 30,
  op_exp = 31,
  op_expm1 = 32,
  op_log = 33,
  op_log1p = 34,
  op_sin = 35,
  op_cos = 36,
  op_tanh = 37,
  op_sech2 = 38,
  op_sigmoid = 39,
  op_softplus = 40,
  op_normalcdf = 41,
  op_select = 42,
  Warp = 32,
  SlotBytes = 16,
  FusedWarps = 4,
  BlockSize = 256,
  MaxThreads = 1024,
  Previous = 65535,
  Accumulate = 128,
  LoadImmediate = 129,
  LoadEach = 130,
  LoadRow = 131,
  LoadCol = 132,
  LoadOnce = 133,
  StoreEach = 134,
  StoreRow = 135,
  StoreCol = 136,
  StoreOnce = 137,
  EndStore = 0,
  EndAdd = 1,
  EndFormula = 2,
  WritesResult = 0,
  WritesImage = 1,
  WritesFilter = 2,
  WideScatter = 8,
  TilePadding = 4,
  TensorEdge = 128,
  TensorDepth = 16,
  TensorStages = 4,
};

struct Instr {
  unsigned char op;
  unsigned char max;
  unsigned short to;
  unsigned short x;
  unsigned short y;
  unsigned long long word;
};
static_assert(sizeof(Instr) == 16, "differs from Go's");

struct FusedArgs {
  Address program;
  Int body;
  Int finish;
  Int end;
  Int slots;
  Address spill;
  Int rows;
  Int cols;
  Int elements;
  Int shift;
  Int bandRows;
  Int bands;
  Int strips;
  Address far;
  Address near[40];
};
static_assert(sizeof(FusedArgs) == 432, "differs from Go's");

struct Axes {
  Int rank;
  Int shape[3];
  Int strides[3];
};
static_assert(sizeof(Axes) == 56, "differs from Go's");

struct Partials {
  Address from;
  Address to;
  Int parts;
  Int length;
  Axes reduced;
  Axes kept;
  Int max;
  Int shift;
};
static_assert(sizeof(Partials) == 160, "differs from Go's");

struct CombineArgs {
  Partials reductions[8];
};
static_assert(sizeof(CombineArgs) == 1280, "differs from Go's");

struct Move {
  Address from;
  Address to;
  Int elements;
  Int rank;
  Int wide;
  Int narrows;
  Int shape[5];
  Int fromStrides[5];
  Int toStrides[5];
};
static_assert(sizeof(Move) == 168, "differs from Go's");

struct CopyArgs {
  Move moves[8];
};
static_assert(sizeof(CopyArgs) == 1344, "differs from Go's");

struct ThresholdArgs {
  Address from;
  Address to;
  Int rows;
  Int cols;
  double radius;
};
static_assert(sizeof(ThresholdArgs) == 40, "differs from Go's");

struct Block {
  Address a;
  Address to;
  Int first;
  Int m;
};
static_assert(sizeof(Block) == 32, "differs from Go's");

struct Term {
  Address a;
  Address b;
  Int k;
  Int chunks;
};
static_assert(sizeof(Term) == 32, "differs from Go's");

struct Ending {
  Int rows;
  Int cols;
  Int aligned;
  Address buffers[40];
};
static_assert(sizeof(Ending) == 344, "differs from Go's");

struct ProductArgs {
  Int transA;
  Int transB;
  Int batch;
  Int n;
  Int down;
  Int across;
  Int chunks;
  Int splitChunks;
  Int end;
  Int blockCount;
  Block blocks[8];
  Term terms[8];
  Ending ending;
};
static_assert(sizeof(ProductArgs) == 936, "differs from Go's");

struct BadIndex {
  Int seen;
  Int node;
  Int length;
  double value;
};
static_assert(sizeof(BadIndex) == 32, "differs from Go's");

struct IndexArgs {
  Address from;
  Address indices;
  Address to;
  Int batch;
  Int length;
  Int count;
  Int width;
  Int stride;
  Address report;
  Int node;
  Int shift;
  Int classes;
  Int strips;
  Address lost;
};
static_assert(sizeof(IndexArgs) == 112, "differs from Go's");

struct RandomArgs {
  Address keys;
  Address to;
  Int count;
  Int words;
  Int draws;
  Int skipped;
};
static_assert(sizeof(RandomArgs) == 48, "differs from Go's");

struct Window {
  Int image[2];
  Int size[2];
  Int stride[2];
  Int pad[2];
  Int dilation[2];
  Int result[2];
};
static_assert(sizeof(Window) == 96, "differs from Go's");

struct ArgMaxArgs {
  Address from;
  Address to;
  Int planes;
  Window window;
};
static_assert(sizeof(ArgMaxArgs) == 120, "differs from Go's");

struct Divisor {
  Int value;
  Int magic;
  Int shift;
};
static_assert(sizeof(Divisor) == 24, "differs from Go's");

struct Grid {
  Divisor area;
  Divisor width;
};
static_assert(sizeof(Grid) == 48, "differs from Go's");

struct ConvArgs {
  Int writes;
  Address image;
  Address filter;
  Address result;
  Int stack;
  Int batch;
  Int channels;
  Int filters;
  Window window;
  Int imageSteps[2];
  Int resultSteps[2];
  Grid pixels;
  Grid taps;
  Grid outputs;
  Divisor strides[2];
  Int m;
  Int n;
  Int k;
  Int down;
  Int across;
  Int splitLength;
};
static_assert(sizeof(ConvArgs) == 432, "differs from Go's");

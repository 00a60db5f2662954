// The pointwise ops, as ir.Op.Eval defines them.
#pragma once
#include "common.cuh"

// Values is one thread's share of one value of a fused step.
template <class T> constexpr int width = SlotBytes / sizeof(T);
template <class T> using Values = Pack<T, width<T>>;

// costly holds the long functions once, so that the driver compiles the PTX quickly.
template <class T> OUTLINE T costly(int op, T x, T y) {
  switch (op) {
    case op_pow: return pow(x, y);
    case op_atan2: return atan2(x, y);
    case op_expm1: return expm1(x);
    case op_log: return log(x);
    case op_log1p: return log1p(x);
    case op_sin: return sin(x);
    case op_cos: return cos(x);
    case op_softplus: return maximum(x, T(0)) + log1p(exp(-fabs(x)));
    case op_normalcdf: return T(0.5) * erfc(x * T(-0.70710678118654752440));
  }
  return T(NAN);
}

template <class T> INLINE T sech2(T x) {
  const T e = exp(-2 * fabs(x));
  return 4 * e / ((1 + e) * (1 + e));
}

template <class T> INLINE T sigmoid(T x) {
  const T e = exp(-fabs(x));
  return (x < 0 ? e : T(1)) / (1 + e);
}

// apply is any op but select. A unary op ignores ys.
template <class T> INLINE Values<T> apply(int op, const Values<T>& xs, const Values<T>& ys) {
  Values<T> result;
#define EACH(formula)                          \
  UNROLL for (int i = 0; i < width<T>; i++) {  \
    [[maybe_unused]] const T x = xs.at[i], y = ys.at[i]; \
    result.at[i] = formula;                    \
  }                                            \
  return result
  // Most instructions are one of these two, and skip the search below.
  if (op == op_mul) { EACH(x * y); }
  if (op == op_add) { EACH(x + y); }
  switch (op) {
    case op_sub: EACH(x - y);
    case op_div: EACH(x / y);
    case op_min: EACH(minimum(x, y));
    case op_max: EACH(maximum(x, y));
    case op_less: EACH(T(x < y));
    case op_lessequal: EACH(T(x <= y));
    case op_equal: EACH(T(x == y));
    case op_neg: EACH(-x);
    case op_abs: EACH(fabs(x));
    case op_sign: EACH(T(x > 0) - T(x < 0));
    case op_floor: EACH(floor(x));
    case op_sqrt: EACH(sqrt(x));
    case op_exp: EACH(exp(x));
    case op_tanh: EACH(tanh(x));
    case op_sech2: EACH(sech2(x));
    case op_sigmoid: EACH(sigmoid(x));
    default: EACH(costly(op, x, y));
  }
#undef EACH
}

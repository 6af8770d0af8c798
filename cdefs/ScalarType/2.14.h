// The dtypes. TensorImpl::data_type_ holds one of these numbers.
enum ScalarType {
    Byte = 0, Char = 1, Short = 2, Int = 3, Long = 4, Half = 5, Float = 6, Double = 7,
    ComplexHalf = 8, ComplexFloat = 9, ComplexDouble = 10, Bool = 11, QInt8 = 12, QUInt8 = 13,
    QInt32 = 14, BFloat16 = 15, QUInt4x2 = 16, QUInt2x4 = 17, Bits1x8 = 18, Bits2x4 = 19,
    Bits4x2 = 20, Bits8 = 21, Bits16 = 22, Float8_e5m2 = 23, Float8_e4m3fn = 24,
    Float8_e5m2fnuz = 25, Float8_e4m3fnuz = 26, UInt16 = 27, UInt32 = 28, UInt64 = 29, UInt1 = 30,
    UInt2 = 31, UInt3 = 32, UInt4 = 33, UInt5 = 34, UInt6 = 35, UInt7 = 36, Int1 = 37, Int2 = 38,
    Int3 = 39, Int4 = 40, Int5 = 41, Int6 = 42, Int7 = 43, Float8_e8m0fnu = 44,
    Float4_e2m1fn_x2 = 45, BComplex32 = 46, Undefined = 47, NumOptions = 48,
};

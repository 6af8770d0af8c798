// The dtypes. TensorImpl::data_type_ holds one of these numbers.
enum ScalarType {
    Byte = 0, Char = 1, Short = 2, Int = 3, Long = 4, Half = 5, Float = 6, Double = 7,
    ComplexHalf = 8, ComplexFloat = 9, ComplexDouble = 10, Bool = 11, QInt8 = 12, QUInt8 = 13,
    QInt32 = 14, BFloat16 = 15, QUInt4x2 = 16, QUInt2x4 = 17, Undefined = 18, NumOptions = 19,
};

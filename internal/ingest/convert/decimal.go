package convert

import (
	"math/big"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
)

// maxScale is the most digits that any decimal type holds. A sent scale is otherwise unchecked.
const maxScale = 76

// castDecimal converts to or from a decimal by way of the exact value. Only a float may round.
func castDecimal(from, to arrow.DataType) cast {
	for _, kind := range []arrow.DataType{from, to} {
		if decimal, ok := kind.(arrow.DecimalType); ok && !plausibleDecimal(decimal) {
			return nil
		}
	}
	read, write := exactReader(from), exactWriter(to)
	return func(in, out []byte) bool {
		value := read(in)
		return value != nil && write(value, out)
	}
}

func plausibleDecimal(kind arrow.DecimalType) bool {
	digits := map[int]int32{32: 9, 64: 18, 128: 38, 256: maxScale}[kind.BitWidth()]
	return kind.GetPrecision() > 0 && kind.GetPrecision() <= digits && kind.GetScale() >= -maxScale && kind.GetScale() <= maxScale
}

func powerOfTen(exponent int32) *big.Rat {
	power := new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(exponent, -exponent))), nil))
	if exponent < 0 {
		return power.Inv(power)
	}
	return power
}

// exactReader's function returns nil for a float that is not finite.
func exactReader(kind arrow.DataType) func(in []byte) *big.Rat {
	width := byteWidth(kind)
	if arrow.IsFloating(kind.ID()) {
		read := floatReader(kind)
		return func(in []byte) *big.Rat {
			// The shortest digits that give this float are the number that its writer meant: 0.1, not 0.1000000000000000055.
			value, _ := new(big.Rat).SetString(strconv.FormatFloat(read(in), 'e', -1, max(32, 8*width)))
			return value
		}
	}
	unit, wrap := powerOfTen(0), new(big.Int).Lsh(big.NewInt(1), uint(8*width))
	if decimal, ok := kind.(arrow.DecimalType); ok {
		unit = powerOfTen(-decimal.GetScale())
	}
	return func(in []byte) *big.Rat {
		digits := slices.Clone(in[:width])
		slices.Reverse(digits)
		n := new(big.Int).SetBytes(digits)
		if digits[0] >= 0x80 && !arrow.IsUnsignedInteger(kind.ID()) {
			n.Sub(n, wrap)
		}
		value := new(big.Rat).SetInt(n)
		return value.Mul(value, unit)
	}
}

func exactWriter(kind arrow.DataType) func(value *big.Rat, out []byte) bool {
	switch {
	case arrow.IsFloating(kind.ID()):
		write := floatWriter(kind)
		return func(value *big.Rat, out []byte) bool {
			f, _ := value.Float64()
			return write(f, out)
		}
	case arrow.IsInteger(kind.ID()):
		write := integerWriter(kind)
		return func(value *big.Rat, out []byte) bool {
			size := new(big.Int).Abs(value.Num())
			return value.IsInt() && size.IsUint64() && write(integer{value.Sign() < 0, size.Uint64()}, out)
		}
	}
	decimal, width := kind.(arrow.DecimalType), byteWidth(kind)
	scale, limit := powerOfTen(decimal.GetScale()), powerOfTen(decimal.GetPrecision()).Num()
	wrap := new(big.Int).Lsh(big.NewInt(1), uint(8*width))
	return func(value *big.Rat, out []byte) bool {
		n := value.Mul(value, scale).Num()
		if !value.IsInt() || n.CmpAbs(limit) >= 0 {
			return false
		}
		slices.Reverse(new(big.Int).Mod(n, wrap).FillBytes(out[:width]))
		return true
	}
}

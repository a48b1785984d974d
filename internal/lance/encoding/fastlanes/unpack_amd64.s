#include "textflag.h"

// MASK sets the lowest count bits of every lane of y, whose lower half is x.
#define MASK(count, x, y) MOVQ $-1, AX; BZHIQ count, AX, AX; IMULQ R10, AX; VMOVQ AX, x; VPBROADCASTQ x, y

// LOW takes the i-th quarter of the values' first bits from the row at SI, and HIGH adds the rest from the next.
#define LOW(i, y)  VMOVDQU (32*i)(SI), y; VPSRLQ X4, y, y; VPAND Y5, y, y
#define HIGH(i, y) VPAND (32*i)(SI), Y5, Y6; VPSLLQ X4, Y6, Y6; VPOR Y6, y, y

// func unpackSIMD(block, packed *row, bits, width int, everyLane uint64)
TEXT ·unpackSIMD(SB), NOSPLIT, $0-40
	MOVQ block+0(FP), DI
	MOVQ packed+8(FP), SI
	MOVQ bits+16(FP), R8
	MOVQ width+24(FP), R9
	MOVQ everyLane+32(FP), R10
	LEAQ ·rowOrder(SB), R11
	XORL BX, BX // The value's number in its lane.
	XORL CX, CX // Its shift.
value:
	MOVQ R8, DX; SUBQ CX, DX; CMPQ R9, DX; CMOVQLT R9, DX // How many of its bits are in this row.
	VMOVQ CX, X4; MASK(DX, X5, Y5)
	LOW(0, Y0); LOW(1, Y1); LOW(2, Y2); LOW(3, Y3)
	ADDQ R9, CX; CMPQ CX, R8; JLT store
	ADDQ $128, SI; SUBQ R8, CX; JEQ store
	VMOVQ DX, X4; MASK(CX, X5, Y5)
	HIGH(0, Y0); HIGH(1, Y1); HIGH(2, Y2); HIGH(3, Y3)
store:
	// AX becomes rowStart, in bytes.
	MOVQ BX, AX; SHRQ $3, AX; MOVQ (R11)(AX*8), AX
	MOVQ BX, DX; ANDQ $7, DX; LEAQ (AX)(DX*8), AX
	IMULQ R8, AX; ADDQ AX, AX
	VMOVDQU Y0, (DI)(AX*1); VMOVDQU Y1, 32(DI)(AX*1); VMOVDQU Y2, 64(DI)(AX*1); VMOVDQU Y3, 96(DI)(AX*1)
	INCQ BX; CMPQ BX, R8; JLT value
	VZEROUPPER
	RET

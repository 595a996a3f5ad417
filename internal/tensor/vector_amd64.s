// AVX2 forms of the loops in fill.go and compare.go, with the same roundings. Each
// takes whole blocks of eight elements until one needs the plain loop, and returns
// the number of elements that it has done.

#include "textflag.h"

#define SPLAT32(value, x, y) MOVL $value, DX; VMOVD DX, x; VPBROADCASTD x, y
#define SPLAT64(value, x, y) MOVQ $value, DX; VMOVQ DX, x; VPBROADCASTQ x, y

// func normalBlocks(dst []float32, random []uint32, table *[segments]segment, offset, scale float32) int
TEXT ·normalBlocks(SB), NOSPLIT, $0-72
	MOVQ         dst_base+0(FP), DI
	MOVQ         random_base+24(FP), SI
	MOVQ         random_len+32(FP), CX
	MOVQ         table+48(FP), BX
	VBROADCASTSS offset+56(FP), Y8
	VBROADCASTSS scale+60(FP), Y9
	SPLAT32(0x003fffff, X10, Y10)      // the bits below the segment's number
	SPLAT32(0x34800000, X11, Y11)      // 2^-22
	VPXOR        Y12, Y12, Y12
	ANDQ         $-8, CX
	XORQ         AX, AX

next:
	CMPQ       AX, CX
	JEQ        done
	VMOVDQU    (SI)(AX*4), Y0
	VPSRLD     $22, Y0, Y1
	VPCMPEQD   Y2, Y2, Y2
	VPXOR      Y4, Y4, Y4
	VGATHERDPS Y2, 4(BX)(Y1*8), Y4 // rise, which is zero only in the tails
	VPCMPEQD   Y12, Y4, Y5
	VPTEST     Y5, Y5
	JNE        done
	VPCMPEQD   Y2, Y2, Y2
	VPXOR      Y3, Y3, Y3
	VGATHERDPS Y2, (BX)(Y1*8), Y3  // start
	VPAND      Y10, Y0, Y0
	VCVTDQ2PS  Y0, Y0
	VMULPS     Y11, Y0, Y0
	VMULPS     Y4, Y0, Y0
	VADDPS     Y3, Y0, Y0
	VMULPS     Y9, Y0, Y0
	VADDPS     Y8, Y0, Y0
	VMOVUPS    Y0, (DI)(AX*4)
	ADDQ       $8, AX
	JMP        next

done:
	VZEROUPPER
	MOVQ AX, ret+64(FP)
	RET

// There is no unsigned conversion, so the top bit is flipped and 2^31 added back.
#define UNIFORM(at) \
	VPXOR      at(SI)(AX*4), X10, X0; \
	VCVTDQ2PD  X0, Y0;                \
	VADDPD     Y11, Y0, Y0;           \
	VMULPD     Y9, Y0, Y0;            \
	VADDPD     Y8, Y0, Y0;            \
	VCVTPD2PSY Y0, X0;                \
	VMOVUPS    X0, at(DI)(AX*4)

// func uniformBlocks(dst []float32, random []uint32, offset, step float64) int
TEXT ·uniformBlocks(SB), NOSPLIT, $0-72
	MOVQ         dst_base+0(FP), DI
	MOVQ         random_base+24(FP), SI
	MOVQ         random_len+32(FP), CX
	VBROADCASTSD offset+48(FP), Y8
	VBROADCASTSD step+56(FP), Y9
	SPLAT32(0x80000000, X10, Y10)
	SPLAT64(0x41e0000000000000, X11, Y11)
	ANDQ         $-8, CX
	XORQ         AX, AX

next:
	CMPQ AX, CX
	JEQ  done
	UNIFORM(0)
	UNIFORM(16)
	ADDQ $8, AX
	JMP  next

done:
	VZEROUPPER
	MOVQ AX, ret+64(FP)
	RET

// CLOSE sets each lane of got to whether |got - want| - rtol*|want| < atol.
#define CLOSE(got, want) \
	VSUBPD want, got, got;  \
	VANDPD Y10, got, got;   \
	VANDPD Y10, want, want; \
	VMULPD Y8, want, want;  \
	VSUBPD want, got, got;  \
	VCMPPD $0x11, Y9, got, got

#define BOTH_CLOSE \
	CLOSE(Y0, Y1);        \
	CLOSE(Y2, Y3);        \
	VANDPD    Y0, Y2, Y0; \
	VMOVMSKPD Y0, DX;     \
	CMPL      DX, $15

// func closeBlocks32(got, want []float32, rtol, atol float64) int
TEXT ·closeBlocks32(SB), NOSPLIT, $0-72
	MOVQ         got_base+0(FP), SI
	MOVQ         got_len+8(FP), CX
	MOVQ         want_base+24(FP), DI
	VBROADCASTSD rtol+48(FP), Y8
	VBROADCASTSD atol+56(FP), Y9
	SPLAT64(0x7fffffffffffffff, X10, Y10)
	ANDQ         $-8, CX
	XORQ         AX, AX

next:
	CMPQ      AX, CX
	JEQ       done
	VCVTPS2PD (SI)(AX*4), Y0
	VCVTPS2PD (DI)(AX*4), Y1
	VCVTPS2PD 16(SI)(AX*4), Y2
	VCVTPS2PD 16(DI)(AX*4), Y3
	BOTH_CLOSE
	JNE       done
	ADDQ      $8, AX
	JMP       next

done:
	VZEROUPPER
	MOVQ AX, ret+64(FP)
	RET

// func closeBlocks64(got, want []float64, rtol, atol float64) int
TEXT ·closeBlocks64(SB), NOSPLIT, $0-72
	MOVQ         got_base+0(FP), SI
	MOVQ         got_len+8(FP), CX
	MOVQ         want_base+24(FP), DI
	VBROADCASTSD rtol+48(FP), Y8
	VBROADCASTSD atol+56(FP), Y9
	SPLAT64(0x7fffffffffffffff, X10, Y10)
	ANDQ         $-8, CX
	XORQ         AX, AX

next:
	CMPQ    AX, CX
	JEQ     done
	VMOVUPD (SI)(AX*8), Y0
	VMOVUPD (DI)(AX*8), Y1
	VMOVUPD 32(SI)(AX*8), Y2
	VMOVUPD 32(DI)(AX*8), Y3
	BOTH_CLOSE
	JNE     done
	ADDQ    $8, AX
	JMP     next

done:
	VZEROUPPER
	MOVQ AX, ret+64(FP)
	RET

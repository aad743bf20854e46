"""The LLVM functions through which one thread shares a kernel's run with others, without the GIL.

`lead` puts a call on the board, offers some seats, and runs the call itself. It then withdraws the
seats that are left, and waits only for the helpers that took one. If another thread has the board,
it works alone. `serve` takes a seat whenever there is one, until none has come for `patience`
nanoseconds, and then clears `on_duty`. It stays for as long as a running table holds the board.
"""

BOARD_CELLS, HOLDERS_CELL = 8, 7

_PAUSES = {
    False: ("declare void @llvm.x86.sse2.pause()", "call void @llvm.x86.sse2.pause()"),
    True: ("declare void @llvm.aarch64.hint(i32)", "call void @llvm.aarch64.hint(i32 1)"),
}

_SOURCE = """
; Whether it is in use, free seats, finished helpers, the kernel and its three pointers, holders.
%Board = type { i64, i64, i64, ptr, ptr, ptr, ptr, i64 }

declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare i32 @sched_yield()
declare i32 @clock_gettime(i32, ptr)

; Returns when a cell is no longer `value`, or after a few microseconds and other threads' turns.
define internal void @watch(ptr %cell, i64 %value) {
start:
  br label %look
look:
  %looks = phi i64 [0, %start], [%more, %wait]
  %found = load atomic i64, ptr %cell monotonic, align 8
  %is_same = icmp eq i64 %found, %value
  br i1 %is_same, label %wait, label %done
wait:
  PAUSE
  %more = add i64 %looks, 1
  %is_early = icmp slt i64 %more, 512
  br i1 %is_early, label %look, label %yield
yield:
  call i32 @sched_yield()
  br label %done
done:
  ret void
}

define void @lead(ptr %board, ptr %kernel, ptr %layout, ptr %arguments, i32 %threads) {
  %size = zext i32 %threads to i64
  %offered = sub i64 %size, 1
  %seats = getelementptr %Board, ptr %board, i64 0, i32 1
  %finished = getelementptr %Board, ptr %board, i64 0, i32 2
  %call = getelementptr %Board, ptr %board, i64 0, i32 3
  %was_used = atomicrmw xchg ptr %board, i64 1 seq_cst
  %is_free = icmp eq i64 %was_used, 0
  br i1 %is_free, label %offer, label %alone
alone:
  call void %kernel(ptr %layout, ptr %arguments, ptr null, i64 0)
  ret void
offer:
  %lines = add i64 %size, 1
  %team = alloca [8 x i64], i64 %lines, align 64
  %bytes = mul i64 %lines, 64
  call void @llvm.memset.p0.i64(ptr %team, i8 0, i64 %bytes, i1 0)
  store i64 %size, ptr %team
  %first = insertvalue [4 x ptr] poison, ptr %kernel, 0
  %second = insertvalue [4 x ptr] %first, ptr %layout, 1
  %third = insertvalue [4 x ptr] %second, ptr %arguments, 2
  %whole = insertvalue [4 x ptr] %third, ptr %team, 3
  store [4 x ptr] %whole, ptr %call
  store atomic i64 0, ptr %finished seq_cst, align 8
  store atomic i64 %offered, ptr %seats seq_cst, align 8
  call void %kernel(ptr %layout, ptr %arguments, ptr %team, i64 0)
  %left = atomicrmw xchg ptr %seats, i64 0 seq_cst
  %taken = sub i64 %offered, %left
  br label %look
look:
  %count = load atomic i64, ptr %finished seq_cst, align 8
  %is_done = icmp eq i64 %count, %taken
  br i1 %is_done, label %done, label %wait
wait:
  call void @watch(ptr %finished, i64 %count)
  br label %look
done:
  store atomic i64 0, ptr %board seq_cst, align 8
  ret void
}

define internal i64 @now(i32 %clock) {
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 %clock, ptr %time)
  %parts = load [2 x i64], ptr %time
  %seconds = extractvalue [2 x i64] %parts, 0
  %rest = extractvalue [2 x i64] %parts, 1
  %scaled = mul i64 %seconds, 1000000000
  %nanoseconds = add i64 %scaled, %rest
  ret i64 %nanoseconds
}

define void @serve(ptr %board, ptr %on_duty, i64 %member, i64 %patience, i32 %clock) {
  %seats = getelementptr %Board, ptr %board, i64 0, i32 1
  %finished = getelementptr %Board, ptr %board, i64 0, i32 2
  %call = getelementptr %Board, ptr %board, i64 0, i32 3
  br label %idle
idle:
  %since = call i64 @now(i32 %clock)
  br label %look
look:
  %free = load atomic i64, ptr %seats seq_cst, align 8
  %is_full = icmp eq i64 %free, 0
  br i1 %is_full, label %wait, label %sit
sit:
  %fewer = sub i64 %free, 1
  %attempt = cmpxchg ptr %seats, i64 %free, i64 %fewer seq_cst seq_cst
  %is_seated = extractvalue { i64, i1 } %attempt, 1
  br i1 %is_seated, label %work, label %look
work:
  ; The call is read only now, when its leader must wait for this thread.
  %whole = load [4 x ptr], ptr %call
  %kernel = extractvalue [4 x ptr] %whole, 0
  %layout = extractvalue [4 x ptr] %whole, 1
  %arguments = extractvalue [4 x ptr] %whole, 2
  %team = extractvalue [4 x ptr] %whole, 3
  call void %kernel(ptr %layout, ptr %arguments, ptr %team, i64 %member)
  atomicrmw add ptr %finished, i64 1 seq_cst
  br label %idle
wait:
  %time = call i64 @now(i32 %clock)
  %waited = sub i64 %time, %since
  %is_late = icmp sgt i64 %waited, %patience
  %holding = getelementptr %Board, ptr %board, i64 0, i32 7
  %holders = load atomic i64, ptr %holding seq_cst, align 8
  %is_free = icmp eq i64 %holders, 0
  %is_over = and i1 %is_late, %is_free
  br i1 %is_over, label %leave, label %yield
yield:
  call void @watch(ptr %seats, i64 0)
  br label %look
leave:
  store atomic i64 0, ptr %on_duty seq_cst, align 8
  ret void
}
"""


def relay_source(is_arm: bool) -> str:
    declaration, pause = _PAUSES[is_arm]
    return declaration + _SOURCE.replace("PAUSE", pause)

#include "memspy/python/plumbing.h"

#include <fnmatch.h>
#include <string.h>

#include "memspy/base/alloc.h"

/* clang-format off */
static const char *const patterns[] = {
    /* Starting the program or a thread, and running a module. */
    "main", "_start", "Py_BytesMain", "Py_Main", "Py_RunMain", "pymain_*", "PyRun_*", "_PyRun_*",
    "pyrun_*", "run_mod", "run_eval_code_obj", "t_bootstrap", "thread_run", "pythread_wrapper",
    "builtin_exec", "builtin_exec_impl", "builtin_eval", "builtin_eval_impl",
    /* The evaluator. */
    "*PyEval_Eval*", "_PyEval_Vector", "_PyEvalFrame*", "_PyEval_Frame*", "_PyEval_MakeFrameVector",
    "initialize_locals", "_PyFrame_*", "frame_alloc", "frame_dealloc", "clear_thread_frame",
    "_PyThreadState_P*Frame", "_PyThreadState_BumpFramePointer*", "_Py_EnterRecursive*",
    "_Py_LeaveRecursive*", "_Py_CheckFunctionResult", "_TAIL_CALL_*", "_PyJIT*",
    "function_code_fastcall", "call_function", "do_call_core", "trace_call_function",
    "_Py*Call*_StackRef*", "_Py_VectorCall*",
    /* Calling an object. */
    "*[Vv]ectorcall*", "PyObject_Call*", "_PyObject_Call*", "_PyObject_*FastCall*",
    "_PyObject_MakeTpCall", "PyEval_Call*", "PyCFunction_Call", "cfunction_call*", "method_call",
    "_PyCFunction_*Call*", "_PyMethodDef_Raw*", "_PyMethodDescr_FastCall*", "callmethod",
    "object_vacall", "type_call", "slot_*", "call_method", "call_unbound*", "call_attribute",
    "wrap_*", "wrapper_call", "wrapperdescr_*call", "partial_call", "partial_fastcall",
    "context_run", "property_descr_[gs]et",
    /* Resuming a generator. */
    "gen_send*", "gen_iternext", "_PyGen_Send", "PyGen_am_send", "PyIter_Send", "PyIter_Next",
    "iternext", "builtin_next",
    /* Calling a trace or profile function. */
    "call_trace*", "maybe_call_line_trace", "call_trampoline", "trace_trampoline",
    "profile_trampoline", "call_profile_func", "call_one_instrument", "call_instrumentation_vector",
    "_Py_call_instrumentation*", "sys_profile_*", "sys_trace_*", "trace_function_entry",
    "trace_function_exit", "trace_line", "py_trampoline_evaluator",
};
/* clang-format on */

bool ms_is_plumbing(const char *function, const char *file, bool inlined)
{
    /* Inline functions from Python's headers, such as Py_INCREF, are in effect macros. */
    if (inlined && file && (strstr(file, "/Include/") || strstr(file, "/include/python")))
        return true;
    for (size_t i = 0; i < MS_COUNT(patterns); i++) {
        if (fnmatch(patterns[i], function, 0) == 0)
            return true;
    }
    return false;
}

bool ms_is_cython_plumbing(const char *function)
{
    return fnmatch("__Pyx_*[Cc]all*", function, 0) == 0 ||
           fnmatch("__pyx_FusedFunction_call*", function, 0) == 0;
}

/* An extension with two leaks that Python's own tools cannot see. -DFIXED removes both. */
#include <Python.h>
#include <frameobject.h>

struct channel {
    PyObject ob_base;
    long number;
    PyObject *callback;
};

static int channel_init(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    PyObject *callback;
    (void)keywords;
    if (!PyArg_ParseTuple(arguments, "O", &callback))
        return -1;
    Py_INCREF(callback);
    Py_XSETREF(((struct channel *)self)->callback, callback);
    return 0;
}

static int channel_clear(PyObject *self)
{
    Py_CLEAR(((struct channel *)self)->callback);
    return 0;
}

#ifdef FIXED
static int channel_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((struct channel *)self)->callback);
    return 0;
}
#endif

static void channel_dealloc(PyObject *self)
{
    if (PyType_IS_GC(Py_TYPE(self)))
        PyObject_GC_UnTrack(self);
    channel_clear(self);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject channel_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "careless.Channel",
    .tp_basicsize = sizeof(struct channel),
    .tp_new = PyType_GenericNew,
    .tp_init = channel_init,
    .tp_dealloc = channel_dealloc,
#ifdef FIXED
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = channel_traverse,
    .tp_clear = channel_clear,
#else
    .tp_flags = Py_TPFLAGS_DEFAULT,
#endif
};

static PyObject *caller_line(PyObject *module, PyObject *nothing)
{
    (void)module, (void)nothing;
#if PY_VERSION_HEX >= 0x03090000
    PyFrameObject *frame = PyThreadState_GetFrame(PyThreadState_Get());
#else
    PyFrameObject *frame = PyEval_GetFrame();
    Py_INCREF(frame);
#endif
    int line = PyFrame_GetLineNumber(frame);
#ifdef FIXED
    Py_DECREF(frame);
#endif
    return PyLong_FromLong(line);
}

static PyMethodDef functions[] = {{"caller_line", caller_line, METH_NOARGS, NULL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "careless", .m_methods = functions};

PyMODINIT_FUNC PyInit_careless(void);

PyMODINIT_FUNC PyInit_careless(void)
{
    PyObject *module = PyType_Ready(&channel_type) < 0 ? NULL : PyModule_Create(&definition);
    if (!module)
        return NULL;
#ifdef Py_GIL_DISABLED
    PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    Py_INCREF(&channel_type);
    PyModule_AddObject(module, "Channel", (PyObject *)&channel_type);
    return module;
}

#define ENTRY "k"
#define PREPARE ""
#define PARAMETERS void *, void *, int64_t, float
#define ARGUMENTS ARRAY(0), ARRAY(1), SCALAR(int64_t, 2), SCALAR(float, 3)

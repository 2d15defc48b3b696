# The test finds each line by its comment.


cdef class Grid:
    cdef object visit(self, callback):
        return [callback()]  # line: Grid.visit

    def walk_all(self, callback):
        return [self.visit(callback)]  # line: Grid.walk_all


cdef class walk:
    def tree(self, callback):
        return [Grid().walk_all(callback)]  # line: walk.tree


def first(callback):
    return [walk().tree(callback)]  # line: first


# Its C name is spelled like a method "it" of a class "go".
def go_it(callback):
    return [first(callback)]  # line: go_it

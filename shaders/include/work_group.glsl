// Returns the linear index of this work group. A dispatch is 2D, because a dimension has at most 65,535 groups.
int get_work_group_index() {
    return int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x);
}

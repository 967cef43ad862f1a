cases:
  - 发票抬头写错了一个字，怎么办？
  - 开发票的时候税号应该填什么？
  - 这张电子发票金额不对，能红冲重开吗？
  - request: 请客户吃饭，要开专用发票还是普通发票？
    answer: {contains: 普通发票}
  - request: 把财务部例会的笔记整理成会议纪要。
    expect: meeting-minutes
    forbid: fapiao-check

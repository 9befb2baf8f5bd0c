about: a limit of 0 on 100 callers and 100 procedures
duration: 10s
limit: 1 # only for the score; nothing should pass
zones: [us/a, us/b, eu/a]
clients: 4
traffic:
  - {callers: 100, procedures: 100, rate: 1000}
rules: |
  service: sim
  rules:
    - name: block
      limit: 0
      callers: [caller-1, caller-2, caller-3, caller-4, caller-5, caller-6, caller-7, caller-8, caller-9, caller-10,
        caller-11, caller-12, caller-13, caller-14, caller-15, caller-16, caller-17, caller-18, caller-19, caller-20,
        caller-21, caller-22, caller-23, caller-24, caller-25, caller-26, caller-27, caller-28, caller-29, caller-30,
        caller-31, caller-32, caller-33, caller-34, caller-35, caller-36, caller-37, caller-38, caller-39, caller-40,
        caller-41, caller-42, caller-43, caller-44, caller-45, caller-46, caller-47, caller-48, caller-49, caller-50,
        caller-51, caller-52, caller-53, caller-54, caller-55, caller-56, caller-57, caller-58, caller-59, caller-60,
        caller-61, caller-62, caller-63, caller-64, caller-65, caller-66, caller-67, caller-68, caller-69, caller-70,
        caller-71, caller-72, caller-73, caller-74, caller-75, caller-76, caller-77, caller-78, caller-79, caller-80,
        caller-81, caller-82, caller-83, caller-84, caller-85, caller-86, caller-87, caller-88, caller-89, caller-90,
        caller-91, caller-92, caller-93, caller-94, caller-95, caller-96, caller-97, caller-98, caller-99, caller-100]
      procedures: [/1, /2, /3, /4, /5, /6, /7, /8, /9, /10, /11, /12, /13, /14, /15, /16, /17, /18, /19, /20,
        /21, /22, /23, /24, /25, /26, /27, /28, /29, /30, /31, /32, /33, /34, /35, /36, /37, /38, /39, /40,
        /41, /42, /43, /44, /45, /46, /47, /48, /49, /50, /51, /52, /53, /54, /55, /56, /57, /58, /59, /60,
        /61, /62, /63, /64, /65, /66, /67, /68, /69, /70, /71, /72, /73, /74, /75, /76, /77, /78, /79, /80,
        /81, /82, /83, /84, /85, /86, /87, /88, /89, /90, /91, /92, /93, /94, /95, /96, /97, /98, /99, /100]
